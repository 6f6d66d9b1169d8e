"""The byte loops of a search for many texts. They are plain Python, which numba can compile."""

from batchlens.common.arrays import Array

SPACE = 0x20
HEAD_BYTES = 8


def spell(tokens: Array, heads: Array, starts: Array, contents: Array, text: Array) -> None:
    """Fill `text`, which needs `HEAD_BYTES` to spare, with the bytes of the tokens.

    Those of token t run from `starts[t]` to `starts[t + 1]` in `contents`. `heads[t]` holds the
    first few as one little-endian number.
    """
    at = 0
    for token in tokens:
        head, start, stop = heads[token], starts[token], starts[token + 1]
        at = max(at, 0)  # Told that no index is negative, the compiler makes these one store.
        for byte in range(HEAD_BYTES):
            text[at + byte] = head >> 8 * byte & 0xFF
        for byte in range(HEAD_BYTES, stop - start):
            text[at + byte] = contents[start + byte]
        at += stop - start


def fold(text: Array, table: Array, widths: Array, folded: Array, origins: Array) -> int:
    """Replace each UTF-8 character by its row of the table, and each run of spaces by its last.

    A character whose row has no width is kept, as is a byte that is no UTF-8. `origins` gets the
    place in `text` that each byte came from. Return how many bytes there are.
    """
    at = count = 0
    after_space = False
    while at < len(text):
        at = max(at, 0)  # As in `spell`: it spares each index a test.
        while at < len(text) and text[at] < 0x80:
            letter = table[text[at], 0]
            is_space = letter == SPACE
            count = max(count - int(is_space & after_space), 0)
            folded[count], origins[count] = letter, at
            at, count, after_space = at + 1, count + 1, is_space
        if at == len(text):
            break
        lead = int(text[at])
        size = 2 + int(lead >= 0xE0) + int(lead >= 0xF0)
        code, read = lead & (0x7F >> size), 1
        while read < size and at + read < len(text) and text[at + read] >> 6 == 0b10:
            code, read = code << 6 | int(text[at + read]) & 0x3F, read + 1
        shortest_form = code >> (5 * size - 4) > 0
        valid = 0xC2 <= lead <= 0xF4 and read == size and shortest_form
        if valid and code < len(widths) and widths[code]:
            is_space = table[code, 0] == SPACE
            count -= int(is_space & after_space)
            for byte in range(widths[code]):
                folded[count], origins[count] = table[code, byte], at
                count += 1
        else:
            is_space = False
            for place in range(at, at + read):
                folded[count], origins[count] = text[place], place
                count += 1
        at, after_space = at + read, is_space
    return count
