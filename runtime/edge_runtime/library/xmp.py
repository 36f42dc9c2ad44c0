"""What we put into a sidecar: our tags, and whatever of the photo's own metadata the sidecar would otherwise hide."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from xml.etree import ElementTree

from edge_runtime.library.rdf import RDF, Element, Packet, XmpError, named

PARENT = "edge-album"
TAGS = named("digiKam:TagsList")
# The keywords that we copied into the tag list, and the properties that we copied, each with its value's digest.
_CARRIED, _COPIED = named("edgealbum:Carried"), named("edgealbum:Copied")
# Keywords with levels, and the mark between those. Windows writes its namespace with and without the last slash.
_PATHS = {
    TAGS: "/",
    named("MicrosoftPhoto:LastKeywordXMP"): "/",
    named("MicrosoftPhoto:LastKeywordXMP").replace("/ ", " "): "/",
    **dict.fromkeys(map(named, ("lr:hierarchicalSubject", "mediapro:CatalogSets", "expressionmedia:CatalogSets")), "|"),
    named("acdsee:keywords"): "|",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
EMPTY = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{PARENT}">
<rdf:RDF xmlns:rdf="{RDF}">
</rdf:RDF>
</x:xmpmeta>
""".encode()


def keywords(packet: Packet, flat: Iterable[str] = ()) -> list[str]:
    """All but ours, as the tag list's paths. A flat keyword that only repeats a level of a path is left out."""
    paths = [path.split(mark) for name, mark in _PATHS.items() for path in packet.values(name)]
    paths += [path for categories in packet.values(named("acdsee:categories")) for path in _acdsee(categories)]
    levels = {level.replace("\\", "/") for path in paths for level in path}
    paths += [[keyword] for keyword in (*packet.values(named("dc:subject")), *flat) if keyword not in levels]
    # A slash inside a level would start another, so it turns into a backslash.
    joined = (_UNPRINTABLE.sub("", "/".join(level.replace("/", "\\") for level in path)) for path in paths)
    return [path for path in dict.fromkeys(joined) if path.strip() and not _is_ours(path)]


def _acdsee(categories: str) -> Iterator[list[str]]:
    def assigned(parent: ElementTree.Element, above: list[str]) -> Iterator[list[str]]:
        for category in parent:
            path = [*above, (category.text or "").strip()]
            yield from [path] * (category.get("Assigned") == "1")
            yield from assigned(category, path)

    try:
        yield from assigned(ElementTree.fromstring(categories), [])
    except (ElementTree.ParseError, RecursionError):
        raise XmpError("its ACDSee categories cannot be read, and so could be hidden") from None


def own_values(packet: Packet, name: str) -> list[str]:
    """A sidecar's values for a property, unless they are only our copy of the photo's."""
    return [] if name in _untouched(packet) else packet.values(name)


def updated(packet: Packet, tags: Sequence[str], fields: Mapping[str, Element], embedded: Iterable[str]) -> Packet:
    """With exactly these tags under our parent keyword. `fields` and `embedded` keywords are the photo's own.

    Without tags, a sidecar that holds nothing of anyone else's becomes EMPTY. In any other, the copies go on following
    the photo.
    """
    if not tags and without_ours(packet).data == EMPTY:
        return Packet(EMPTY)
    return _with_tags(_with_copies(packet, fields) if _is_started_by_us(packet) else packet, tags, embedded)


def without_ours(packet: Packet) -> Packet:
    """Without our tags, and without our copies of the photo's fields, which nothing would keep up to date.

    It is EMPTY if we started it and nobody has added to it.
    """
    bare = _with_tags(packet, [], packet.values(_CARRIED)).replaced(dict.fromkeys((*_untouched(packet), _COPIED)))
    return Packet(EMPTY) if _is_started_by_us(packet) and not bare.properties else bare


def _is_started_by_us(packet: Packet) -> bool:
    return packet.toolkit == PARENT or _COPIED in packet.properties


def _record(packet: Packet) -> dict[str, str]:
    return {name: digest for name, _, digest in (entry.rpartition(" ") for entry in packet.values(_COPIED))}


def _untouched(packet: Packet) -> set[str]:
    found = packet.properties
    return {name for name, digest in _record(packet).items() if name in found and found[name][0].digest() == digest}


def _with_copies(packet: Packet, fields: Mapping[str, Element]) -> Packet:
    """digiKam reads only the sidecar's XMP once there is one. What a user has changed or deleted there stays so."""
    record, untouched, changes = _record(packet), _untouched(packet), dict[str, Element | None]()
    for name in untouched - fields.keys():
        changes[name] = None
        del record[name]
    for name, element in fields.items():
        is_new = name not in record and name not in packet.properties
        if is_new or (name in untouched and record[name] != element.digest()):
            changes[name], record[name] = element, element.digest()
    if not changes and _COPIED in packet.properties:
        return packet
    return packet.replaced(
        changes | {_COPIED: Element.of(_COPIED, [" ".join(entry) for entry in record.items()], "Seq")}
    )


def _with_tags(packet: Packet, tags: Sequence[str], embedded: Iterable[str]) -> Packet:
    """Photo managers read the tag list in preference to all other keywords.

    So a list that we start also carries those, and a list that someone else started is already their whole choice.
    """
    for element in (*packet.properties.get(TAGS, ()), *packet.properties.get(_CARRIED, ())):
        if "".join(element.text).strip() or any(item.children for items in element.children for item in items.children):
            raise XmpError("its tag list is not a plain list")
    present, before = packet.values(TAGS), packet.values(_CARRIED) if _CARRIED in packet.properties else None
    own = [keyword for keyword in present if not _is_ours(keyword) and keyword not in (before or ())]
    ours = [f"{PARENT}/{_UNPRINTABLE.sub('', tag).replace('/', '-')}" for tag in tags]
    lists = {TAGS: own + ours}
    if (before is not None or not own) and (own or ours):
        others = keywords(packet.replaced({TAGS: None}))
        inherited = [keyword for keyword in dict.fromkeys((*others, *embedded)) if keyword not in own]
        deleted = set(before or ()) - set(present)  # By the user, in a photo manager.
        lists = {TAGS: own + [keyword for keyword in inherited if keyword not in deleted] + ours, _CARRIED: inherited}
    if all(sorted(lists.get(name, [])) == sorted(packet.values(name)) for name in (TAGS, _CARRIED)):
        return packet
    tag_list = Element.of(TAGS, lists[TAGS], "Seq") if lists[TAGS] else None
    return packet.replaced(
        {TAGS: tag_list, _CARRIED: Element.of(_CARRIED, lists[_CARRIED], "Seq") if _CARRIED in lists else None}
    )


def _is_ours(keyword: str) -> bool:
    return keyword == PARENT or keyword.startswith(f"{PARENT}/")
