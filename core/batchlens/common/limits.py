"""Bounds well above real use, so that absurd input is refused at once (docs/limits.md)."""

SAMPLES = 2**40
SEQ_LENGTH = 2**24
BATCH_SIZE = 2**22
RAMP_UP_STEPS = 2**14
BLEND_CORPORA = 32_766
ORDER_ENTRIES = 2**36  # Shuffled documents plus windows, for one corpus.
SETTINGS_FILE_BYTES = 16 * 2**20
TOKENIZER_FILE_BYTES = 256 * 2**20
VOCABULARY = 2**24
LINE_BYTES = 16 * 2**20
LOG_PACKING_RATIO = 100  # Real logs pack to about a tenth.
DENSE_LOG_BYTES = 256 * 2**20  # Up to this size a log may unpack at any ratio.
NESTING = 64
YAML_BYTES = 4 * 2**20  # Also with its aliases written out.
YAML_VALUES = 250_000
SCRIPT_BYTES = 4 * 2**20  # With all that it sources, calls and evaluates.
LOG_PREAMBLE_BYTES = 256 * 2**20  # Before its arguments or its first iteration.
SCRIPT_STEPS = 200_000
QUERY_BYTES = 2**14
USUAL_MAX_HITS = 1000  # For each query, unless the user asks otherwise.
QUERIES = 200_000
ALL_QUERY_BYTES = 32 * 2**20
QUERY_FILE_BYTES = 128 * 2**20
WHITE_SPACE_TOKENS = 1024  # What runs of white space may add to a match that ignores case.
