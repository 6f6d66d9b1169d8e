"""From a run's settings to its vocabulary. A new tokenizer type is a function and a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from batchlens.common import git_lfs, limits
from batchlens.common.textfiles import decode, read_json
from batchlens.config import settings
from batchlens.config.config import FLAGS, Config, Setting
from batchlens.errors import DataError, MissingSetting, SettingError
from batchlens.storage.copies import local_copy
from batchlens.storage.urls import Url
from batchlens.text import hub, huggingface, other_formats, remote_files
from batchlens.text.vocabulary import END_OF_TEXT, Vocabulary

_SPECIALS = ("<unk>", "<s>", "</s>")
_MISTRAL_IDS = 32_768


@dataclass(frozen=True)
class TokenizerRules:
    """Where trainers differ over one type of tokenizer."""

    ends_with_eos: bool = False
    """SentencePieceTokenizer's EOD is end-of-sentence, and not an added <EOD>."""
    null_eod_inside: bool = False
    """NullTokenizer's EOD is its last id, and not one more."""
    replaces_pad: bool = False
    """The trainer feeds 0 in place of the tokenizer's pad id."""
    spares_shared_pad: bool = False
    """It does not if that id is also another special token."""

    def rewritten(self, config: Config) -> bool:
        """Return whether the run uses the tokenizer classes that came with Megatron Core 0.15."""
        return self.ends_with_eos and not config.known(settings.LEGACY_TOKENIZER)


def load_vocabulary(config: Config, habits: TokenizerRules) -> Vocabulary | None:
    """Return the run's vocabulary, or None if the settings name no tokenizer."""
    loader = _Loader(config, habits)
    name = config[settings.TOKENIZER]
    if name:
        return loader.by_name(name, may_download=loader.was_typed(settings.TOKENIZER))
    if config.states(settings.TOKENIZER_TYPE):
        kind = config.require(settings.TOKENIZER_TYPE)
        if kind.lower() not in _TYPES:
            raise SettingError(
                f"--tokenizer-type {kind} is not known: name its file with --tokenizer"
            )
        return _TYPES[kind.lower()](loader)
    name = config[settings.VOCAB_FILE] or config[settings.TOKENIZER_MODEL]
    return loader.by_name(name) if name else None


@dataclass(frozen=True)
class _Loader:
    config: Config
    habits: TokenizerRules

    def name(self, setting: Setting[str]) -> str:
        return self.config.require(setting, "for this type of tokenizer")

    def file(self, setting: Setting[str]) -> Path:
        return local_copy(self.config.locate(self.name(setting)))

    def was_typed(self, setting: Setting[str]) -> bool:
        return self.config.values[setting].origin == FLAGS

    def by_name(self, name: str, may_download: bool = False) -> Vocabulary:
        """Load the tokenizer from a file, a folder or a hub name, whichever `name` is."""
        path = self.config.locate(name)
        if isinstance(path, Url):
            return replace(self._read(remote_files.copy_of(path)), name=str(path))
        if not path.exists():
            path = hub.folder_of(name if str(path) == str(Path(name)) else str(path), may_download)
        return self._read(path)

    def _read(self, path: Path) -> Vocabulary:
        file = vocabulary_in(path) if path.is_dir() else path
        with file.open("rb") as stream:
            head = stream.read(256)
        git_lfs.refuse_pointer(file, head)
        start = decode(head)
        if start.startswith("#version"):  # The merges: the vocabulary lies beside them.
            return self.by_name(str(file.parent))
        if other_formats.RANK_LINE.match(start):
            vocabulary = other_formats.llama3_ranks(file)
        elif file.suffix != ".json" and not start.lstrip().startswith(("{", "[")):
            vocabulary = other_formats.sentencepiece(file)[0]
        else:
            content = read_json(file, limits.TOKENIZER_FILE_BYTES)
            if isinstance(content, list):
                vocabulary = self.tiktoken(file, content)
            else:
                vocabulary = huggingface.from_json(file, content)
        belongs = path.is_dir() or file.name == "tokenizer.json"
        if belongs:
            return huggingface.configured(vocabulary, file.parent)
        return vocabulary

    def gpt2(self) -> Vocabulary:
        return huggingface.from_file(self.file(settings.VOCAB_FILE))

    def pretrained(self) -> Vocabulary:
        return self.by_name(self.name(settings.TOKENIZER_MODEL))

    def json_or_pretrained(self) -> Vocabulary:
        if settings.TOKENIZER_MODEL in self.config:
            return self.pretrained()
        return self.gpt2()

    def pretrained_gpt2(self) -> Vocabulary:
        return self.by_name(self.config[settings.VOCAB_FILE] or "gpt2")

    def sentencepiece(self) -> Vocabulary:
        return other_formats.sentencepiece(self.file(settings.TOKENIZER_MODEL))[0]

    def sentencepiece_with_eod(self) -> Vocabulary:
        vocabulary = self.sentencepiece()
        if self.habits.rewritten(self.config):
            return vocabulary
        adds_pad = self.habits.replaces_pad and vocabulary.pad_id is None
        wanted = ["<CLS>", "<SEP>", "<EOD>", "<MASK>", *(["<PAD>"] if adds_pad else [])]
        added = [token.encode() for token in wanted if vocabulary.id_of(token) is None]
        vocabulary = replace(vocabulary, table=[*vocabulary.table, *added])
        pad_id = vocabulary.id_of("<PAD>") if adds_pad else vocabulary.pad_id
        return replace(vocabulary, eod_id=vocabulary.id_of("<EOD>"), pad_id=pad_id)

    def llama3(self) -> Vocabulary:
        return other_formats.llama3_ranks(self.file(settings.TOKENIZER_MODEL))

    def mistral(self) -> Vocabulary:
        vocabulary = self.sentencepiece()
        unused = [None] * (_MISTRAL_IDS - len(vocabulary))
        return replace(vocabulary, table=[*vocabulary.table, *unused])

    def sentencepiece_with_end_of_text(self) -> Vocabulary:
        vocabulary, unknown = other_formats.sentencepiece(self.file(settings.VOCAB_FILE))
        found = vocabulary.id_of(END_OF_TEXT)
        return replace(vocabulary, eod_id=unknown if found is None else found)

    def tiktoken(self, path: Path | None = None, ranks: object = None) -> Vocabulary:
        path = path or self.file(settings.TOKENIZER_MODEL)
        count = self.config[settings.SPECIAL_TOKEN_COUNT]
        newest = ("<mask>", "<pad>", "<cls>", "<sep>") if self.habits.rewritten(self.config) else ()
        return other_formats.megatron_tiktoken(
            path,
            ranks or read_json(path, limits.TOKENIZER_FILE_BYTES),
            self.config[settings.VOCAB_SIZE] or 2**17,
            1000 if count is None else count,
            self.config[settings.SPECIAL_TOKENS] or (*_SPECIALS, *newest)[:count],
        )

    def tiktoken_encoding(self) -> Vocabulary:
        return other_formats.tiktoken_encoding(
            self.name(settings.VOCAB_FILE), may_download=self.was_typed(settings.VOCAB_FILE)
        )

    def word_pieces(self) -> Vocabulary:
        return other_formats.word_pieces(self.file(settings.VOCAB_FILE))

    def null(self) -> Vocabulary:
        size = self.config[settings.VOCAB_SIZE]
        if not size:
            raise MissingSetting("--vocab-size is needed for the NullTokenizer")
        if not self.habits.null_eod_inside:
            return other_formats.decimal(size + 1, size)
        eod_id = self.config[settings.NULL_EOD_ID]
        return other_formats.decimal(size, size - 1 if eod_id is None else eod_id)


def vocabulary_in(folder: Path) -> Path:
    exact = "tokenizer.json", "vocab.json"
    for pattern in (*exact, "*tokenizer.json", "*vocab.json", "*.model", "*.model.v3"):
        found = list(folder.glob(pattern))
        if len(found) == 1:
            return found[0]
    raise DataError(
        f"{folder} does not hold exactly one tokenizer.json, vocab.json or .model file: "
        "name the file with --tokenizer"
    )


_TYPES: dict[str, Callable[[_Loader], Vocabulary]] = {
    "gpt2bpetokenizer": _Loader.gpt2,
    "hftokenizer": _Loader.json_or_pretrained,
    "huggingfacetokenizer": _Loader.pretrained,
    "pretrainedfromhf": _Loader.pretrained,
    "hfgpt2tokenizer": _Loader.pretrained_gpt2,
    "spmtokenizer": _Loader.sentencepiece_with_end_of_text,
    "gptsentencepiecetokenizer": _Loader.sentencepiece,
    "llama2tokenizer": _Loader.sentencepiece,
    "llama3tokenizer": _Loader.llama3,
    "mistraltokenizer": _Loader.mistral,
    "multimodaltokenizer": _Loader.pretrained,
    "sfttokenizer": _Loader.pretrained,
    "nullmultimodaltokenizer": _Loader.null,
    "sentencepiecetokenizer": _Loader.sentencepiece_with_eod,
    "tiktokenizer": _Loader.tiktoken,
    "tiktokentokenizer": _Loader.tiktoken_encoding,
    "charleveltokenizer": lambda _: other_formats.characters(),
    "nulltokenizer": _Loader.null,
    "bertwordpiecelowercase": _Loader.word_pieces,
    "bertwordpiececase": _Loader.word_pieces,
}
