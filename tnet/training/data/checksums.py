"""Joining the CRC-32 checksums of parts that were read apart."""

_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31  # the highest bit is the constant term


def _times(a: int, b: int) -> int:
    """Multiply two polynomials modulo that of CRC-32."""
    product = 0
    for bit in range(32):
        product ^= b if a & _ONE >> bit else 0
        b = b >> 1 ^ (_POLYNOMIAL if b & 1 else 0)
    return product


def joined_crc32(first: int, second: int, second_bytes: int) -> int:
    """Give the checksum of two parts end to end from theirs, as zlib's `crc32_combine` does.

    Python's zlib lacks that call. The first checksum is multiplied by x to the power of the second part's
    bits.
    """
    power = _ONE >> 8
    while first and second_bytes:
        first = _times(first, power) if second_bytes & 1 else first
        power, second_bytes = _times(power, power), second_bytes >> 1
    return first ^ second
