"""Usage: python3 -m ualpod.torch SCRIPT [ARGUMENT...]

Runs an unmodified PyTorch script, with the backend ualpod wherever it asks for gloo.

Example:
  torchrun -r 1 -t 1 --nproc_per_node 4 -m ualpod.torch train.py
"""

import functools
import inspect
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch.distributed as dist

from . import BACKEND


def in_place_of_gloo(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(function).bind(*args, **kwargs)
        if str(call.arguments.get("backend")).lower() == "gloo":
            call.arguments["backend"] = BACKEND
        return function(*call.args, **call.kwargs)

    return wrapper


def main() -> None:
    del sys.argv[0]
    if sys.argv[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return
    if not sys.argv or not Path(sys.argv[0]).is_file():
        print(f"there is no script {sys.argv[0]}\n" if sys.argv else __doc__, end="",
              file=sys.stderr)
        sys.exit(2)
    for name in ("init_process_group", "new_group"):
        wrapper = in_place_of_gloo(getattr(dist, name))
        setattr(dist, name, wrapper)
        setattr(dist.distributed_c10d, name, wrapper)
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
