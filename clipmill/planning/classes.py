"""Numbers for class names."""

from collections.abc import Collection, Mapping, Sequence

_LARGEST_CLASS_NUMBER = 100_000  # a larger one is some kind of id, and is treated as a name


def class_list(labels: Collection[str], committed: Sequence[str], label_map: Mapping[str, int]) -> list[str]:
    """Names by number. A committed class keeps its number, so a new class rewrites no old shard."""
    if label_map:
        known = _by_number(label_map)
    elif all(map(_is_class_number, labels)) and all(name == str(n) for n, name in enumerate(committed)):
        known = _by_number({label: int(label) for label in (*committed, *labels)})
    else:
        known = list(committed)
    return known + sorted(set(labels) - set(known))


def _by_number(numbers: Mapping[str, int]) -> list[str]:
    names = {number: name for name, number in numbers.items()}
    return [names.get(number, str(number)) for number in range(max(names, default=-1) + 1)]


def _is_class_number(label: str) -> bool:
    return (
        label.isdecimal()
        and len(label) < 7
        and str(int(label)) == label
        and int(label) <= _LARGEST_CLASS_NUMBER
    )
