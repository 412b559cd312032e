"""Which parts of a model a framework's checkpointing computes again."""

from collections.abc import Iterable

from .channel import UnsupportedError


def repeated_blocks(paths: Iterable[str], random_layers: Iterable[str]) -> set[str]:
    """Of the modules' dotted paths: the innermost members of lists that have modules of their own.

    One with a random layer is left out, as the check could not give it the same draws twice.
    """
    parents = {path.rpartition(".")[0] for path in paths}
    members = {path for path in parents if path.rpartition(".")[2].isdigit()}
    inner = [*members, *(f"{layer}." for layer in random_layers)]
    blocks = {path for path in members if not any(it.startswith(f"{path}.") for it in inner)}
    if not blocks:
        raise UnsupportedError("`checkpoint` needs repeated blocks that have no random layer")
    return blocks
