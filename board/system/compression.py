"""Zstandard, which Python has only from 3.14 on, and patches that are made with it."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["patch_between", "patched", "zstd"]


def patch_between(old: bytes, new: bytes) -> bytes:
    """About as long as what `new` holds and `old` does not, wherever in the two that is."""
    option = zstd.CompressionParameter
    least, most = option.window_log.bounds()
    options: dict[int, int] = {
        option.compression_level: 1,
        option.window_log: min(max(least, (len(old) + len(new)).bit_length()), most),
        option.enable_long_distance_matching: True,
        option.checksum_flag: True,
    }
    return zstd.compress(new, options=options, zstd_dict=zstd.ZstdDict(old, is_raw=True).as_prefix)


def patched(old: bytes, patch: bytes) -> bytes | None:
    """None if the patch is damaged, or was made from other bytes."""
    option = zstd.DecompressionParameter.window_log_max
    try:
        return zstd.decompress(patch, zstd.ZstdDict(old, is_raw=True).as_prefix, {option: option.bounds()[1]})
    except zstd.ZstdError:
        return None
