"""A gNMI client on grpcio, with paths as text."""

import functools
import importlib
import json
import queue
import re
import subprocess
import sys
import tempfile

import grpc
import pytest

import management
from harness import ROOT, TIMEOUT

SOURCES = ROOT / "lib/mgmt/gnmi"


def compile_messages():
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["protoc", f"-I{SOURCES}", f"--python_out={directory}", "gnmi.proto"],
                       check=True)
        sys.path.insert(0, directory)
        try:
            return importlib.import_module("gnmi_pb2")
        finally:
            sys.path.remove(directory)


pb = compile_messages()


def path(text, **members):
    """Parses /a/b[key=value]/c."""
    return pb.Path(elem=[pb.PathElem(name=name, key=dict(re.findall(r"\[(.*?)=(.*?)\]", keys)))
                         for name, keys in re.findall(r"([^/\[]+)((?:\[.*?\])*)", text)], **members)


def text_of(message):
    """The reverse, with keys in the order of the alphabet."""
    return "".join(f"/{elem.name}" + "".join(f"[{k}={v}]" for k, v in sorted(elem.key.items()))
                   for elem in message.elem)


def value_of(typed):
    kind = typed.WhichOneof("value")
    if kind == "leaflist_val":
        return [value_of(item) for item in typed.leaflist_val.element]
    return json.loads(getattr(typed, kind)) if kind.startswith("json") else getattr(typed, kind)


def values_of(notification):
    """Each path's value, or None if it is deleted."""
    return ({text_of(gone): None for gone in notification.delete}
            | {text_of(update.path): value_of(update.val) for update in notification.update})


def updates(values):
    return [pb.Update(path=path(where), val=value if isinstance(value, pb.TypedValue)
                      else pb.TypedValue(json_ietf_val=json.dumps(value).encode()))
            for where, value in dict(values).items()]


def refusal(function, *args, **options):
    """'CODE: message' of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        function(*args, **options)
    return f"{caught.value.code().name}: {caught.value.details()}"


class Subscription:
    def __init__(self, client, request, auth):
        self.requests = queue.SimpleQueue()
        self.requests.put(request)
        self.call = client.channel.stream_stream(
            "/gnmi.gNMI/Subscribe", pb.SubscribeRequest.SerializeToString,
            pb.SubscribeResponse.FromString)(iter(self.requests.get, None), **client.options(auth))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call.cancel()
        self.requests.put(None)

    def next(self):
        return values_of(next(self.call).update)

    def sync(self):
        """All values up to the next sync_response."""
        values = {}
        while not (response := next(self.call)).sync_response:
            values |= values_of(response.update)
        return values

    def poll(self):
        self.requests.put(pb.SubscribeRequest(poll=pb.Poll()))
        return self.sync()

    def until(self, condition):
        """Gathers values until they meet the condition."""
        values = {}
        while not condition(values):
            values |= self.next()
        return values


class Client:
    """Reads without credentials, and sets as the administrator, unless `auth` says otherwise."""

    def __init__(self, address, authority=None, options=()):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
        self.channel = (grpc.secure_channel(address, grpc.ssl_channel_credentials(authority),
                                            options)
                        if authority else grpc.insecure_channel(address, options))

    @classmethod
    def of(cls, daemon, **options):
        return cls(management.address(daemon, "gnmi"), **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    @staticmethod
    def options(auth):
        return {"timeout": TIMEOUT, "metadata": list(zip(("username", "password"), auth or ()))}

    def raw(self, method, request, auth=None, **options):
        return self.channel.unary_unary(f"/gnmi.gNMI/{method}")(request, **self.options(auth),
                                                                **options)

    def call(self, method, request, auth=None):
        response = getattr(pb, type(request).__name__.replace("Request", "Response"))
        return response.FromString(self.raw(method, request.SerializeToString(), auth))

    def capabilities(self, auth=None):
        return self.call("Capabilities", pb.CapabilityRequest(), auth)

    def get_all(self, *paths, auth=None, **members):
        response = self.call("Get", pb.GetRequest(path=map(path, paths), **members), auth)
        return functools.reduce(dict.__or__, map(values_of, response.notification))

    def get(self, where, **members):
        (value,) = self.get_all(where, **members).values()
        return value

    def set(self, delete=(), replace=(), update=(), auth=management.ADMIN, **members):
        return self.call("Set", pb.SetRequest(delete=map(path, delete), replace=updates(replace),
                                              update=updates(update), **members), auth)

    def subscribe(self, *paths, mode="STREAM", each=None, auth=None, **members):
        """`each` has the members of every path's Subscription."""
        wanted = [pb.Subscription(path=path(where), **(each or {})) for where in paths]
        return Subscription(self, pb.SubscribeRequest(subscribe=pb.SubscriptionList(
            subscription=wanted, mode=mode, **members)), auth)
