"""Carrier frames and capture files, made by hand."""

import struct
import zlib

UNITS = 14 + 24
SWITCH = 0xFFFF
MACS = bytes.fromhex("020000000002020000000001")


def frames_of(path):
    data = path.read_bytes()
    frames, at = [], 24
    while at < len(data):
        length, = struct.unpack_from("<I", data, at + 8)
        frames.append(data[at + 16:at + 16 + length])
        at += 16 + length
    return frames


def pcap(frames, order="<", nano=False, link=1, snap=65535):
    """Frames are a microsecond apart."""
    magic, step = (0xa1b23c4d, 1000) if nano else (0xa1b2c3d4, 1)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link)]
    for i, frame in enumerate(frames):
        kept = frame[:snap]
        parts += [struct.pack(order + "4I", 1, i * step, len(kept), len(frame)), kept]
    return b"".join(parts)


def pcapng(frames, order):
    def block(kind, layout, *values, tail=b""):
        body = struct.pack(order + layout, *values) + tail + bytes(-len(tail) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    return (block(0x0a0d0d0a, "IHHq", 0x1a2b3c4d, 1, 0, -1) + block(1, "HHI", 1, 0, 65535) +
            b"".join(block(6, "5I", 0, 0, i, len(f), len(f), tail=f) for i, f in enumerate(frames)))


def udp(frame, port=34997):
    size = len(frame) - 14 + 8
    ip = struct.pack(">BBHHHBBHII", 0x45, 0, size + 20, 0, 0x4000, 64, 17, 0, 1, 2)
    return (frame[:12] + b"\x08\x00" + ip + struct.pack(">4H", 9, port, size, 0) + frame[14:])


def sealed(flit):
    crc = int(f"{zlib.crc32(bytes(flit[:636]) + bytes(4)):032b}"[::-1], 2)
    return bytes(flit[:636]) + struct.pack("<I", crc)


def has_payload(frame):
    return frame[16] > 0 and frame[UNITS + 626] & 0x10


def carrier(flits, pod=1, src=0, clock=0, epoch=1, version=1, bits=3):
    header = struct.pack(">BBBBHHHHIII", version, bits, len(flits), 0, pod, 0, src,
                         0 if src == SWITCH else SWITCH, epoch, 2, clock)
    check = -sum(struct.unpack(">12H", header)) % 0xFFFF
    return MACS + b"\x88\xb5" + header[:6] + struct.pack(">H", check) + header[8:] + b"".join(flits)
