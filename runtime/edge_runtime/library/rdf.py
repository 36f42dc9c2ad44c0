"""The properties of an XMP packet. Edits are spliced into the bytes, so all else stays exactly as it was.

A name is its namespace, a space and its local part.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XML = "http://www.w3.org/XML/1998/namespace"
NAMESPACES = {
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "edgealbum": "urn:edge-album:xmp/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "expressionmedia": "http://ns.microsoft.com/expressionmedia/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "rdf": RDF,
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "x": "adobe:ns:meta/",
    "xml": _XML,
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
}
_PREFIXES = {uri: prefix for prefix, uri in NAMESPACES.items()}
_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_ATTRIBUTE = re.compile(rb"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DEEPEST = 64


class XmpError(ValueError):
    """A packet that we cannot edit safely."""


def named(short: str) -> str:
    """From `dc:title` to the full name."""
    prefix, local = short.split(":")
    return f"{NAMESPACES[prefix]} {local}"


@dataclass
class Element:
    name: str
    attributes: dict[str, str] = field(default_factory=dict)
    text: list[str] = field(default_factory=list)
    children: list["Element"] = field(default_factory=list)
    prefixes: Mapping[str, str] = field(default_factory=dict)
    """Those that its packet gives each namespace."""
    start: int = 0
    close: int = 0
    """Where its end tag starts."""
    end: int = 0

    @classmethod
    def of(cls, name: str, values: Sequence[str], container: str = "") -> "Element":
        """A simple value, or a `Seq`, `Bag` or `Alt` of them."""
        if not container:
            return cls(name, text=list(values[:1]))
        language = {named("xml:lang"): "x-default"} if container == "Alt" else {}
        items = [cls(named("rdf:li"), language, [value]) for value in values]
        return cls(name, children=[cls(named(f"rdf:{container}"), children=items)])

    @property
    def values(self) -> list[str]:
        items = [item for container in self.children for item in container.children]
        return [text for item in items or [self] if (text := "".join(item.text)).strip()]

    def digest(self) -> str:
        """The same however a program lays the value out."""
        return hashlib.sha256(repr(sorted(self._leaves(()))).encode()).hexdigest()[:12]

    def _leaves(self, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        path += () if self.name.startswith(RDF) else (self.name.split()[-1],)
        if text := _NOT_XML.sub("", "".join(self.text)).strip():
            yield path, text
        for name, value in self.attributes.items():
            if value and (name == named("rdf:resource") or not name.startswith((RDF, _XML))):
                yield path + (() if name.startswith(RDF) else (name.split()[-1],)), value.strip()
        for child in self.children:
            yield from child._leaves(path)

    def to_xml(self) -> str:
        """With the declarations that it needs."""
        used = {_XML: "xml"}

        def short(name: str) -> str:
            uri, _, local = name.rpartition(" ")
            if uri and uri not in used:
                prefix = _PREFIXES.get(uri) or self.prefixes.get(uri, "ns")
                is_taken = prefix in used.values() or NAMESPACES.get(prefix, uri).rstrip("/") != uri.rstrip("/")
                used[uri] = f"{prefix}{len(used)}" if is_taken else prefix
            return f"{used[uri]}:{local}" if uri else local

        def inside(element: Element) -> str:
            attributes = "".join(f" {short(key)}={quoteattr(value)}" for key, value in element.attributes.items())
            text = escape(_NOT_XML.sub("", "".join(element.text)), {"\r": "&#13;"})
            content = "".join(f"\n<{short(child.name)}{inside(child)}" for child in element.children) or text
            return f"{attributes}>{content}</{short(element.name)}>"

        name, rest = short(self.name), inside(self)
        declarations = (f" xmlns:{prefix}={quoteattr(uri)}" for uri, prefix in used.items() if uri != _XML)
        return f"<{name}{''.join(declarations)}{rest}"


class Packet:
    def __init__(self, data: bytes) -> None:
        self.data = data
        top, self._rdf = _parse(data)
        self.toolkit = top.attributes.get(named("x:xmptk"), "")
        self.properties: dict[str, list[Element]] = {}
        for description in self._rdf.children:
            simple = (Element(name, text=[value], prefixes=top.prefixes) for name, value in _properties(description))
            for element in (*simple, *description.children):
                self.properties.setdefault(element.name, []).append(element)

    def values(self, name: str) -> list[str]:
        return [value for element in self.properties.get(name, ()) for value in element.values]

    def replaced(self, changes: Mapping[str, Element | None]) -> "Packet":
        """Each goes where its forerunner stands, or else into a description of their own. None removes a property."""
        left, edits = {name: element.to_xml() for name, element in changes.items() if element}, []
        for description in self._rdf.children:
            found = [element for element in description.children if element.name in changes]
            simple = [name for name, _ in _properties(description)]
            stays = (
                len(found) < len(description.children)
                or set(simple) - set(changes)
                or any(e.name in left for e in found)
            )
            if (found or simple) and not stays:
                edits.append((description.start, description.end + self.data.startswith(b"\n", description.end), ""))
                continue
            if opening := _TAG.match(self.data, description.start):
                written = (
                    one for one in _ATTRIBUTE.finditer(self.data, *opening.span()) if one[1].split(b":")[0] != b"xmlns"
                )
                edits += [
                    (*one.span(), "")
                    for one, name in zip(written, description.attributes, strict=True)
                    if name in changes
                ]
            edits += [(element.start, element.end, left.pop(element.name, "")) for element in found]
        if left:
            about = quoteattr(next((child.attributes.get(named("rdf:about"), "") for child in self._rdf.children), ""))
            block = f'<rdf:Description xmlns:rdf="{RDF}" rdf:about={about}>{"".join(left.values())}</rdf:Description>\n'
            edits.append((self._rdf.close, self._rdf.close, block))
        data = self.data
        for start, end, text in reversed(edits):
            data = data[:start] + text.encode() + data[end:]
        return Packet(data) if edits else self


def _properties(description: Element) -> list[tuple[str, str]]:
    return [item for item in description.attributes.items() if " " in item[0] and not item[0].startswith((RDF, _XML))]


def _parse(data: bytes) -> tuple[Element, Element]:
    """The outermost element, and rdf:RDF."""
    """The rdf:RDF element, with each element's place in the bytes."""
    parser, stack, roots = expat.ParserCreate(namespace_separator=" "), [Element("")], []

    prefixes: dict[str, str] = {}

    def start(name: str, attributes: dict[str, str]) -> None:
        stack[-1].children.append(
            element := Element(name, attributes, prefixes=prefixes, start=parser.CurrentByteIndex)
        )
        stack.append(element)
        if len(stack) > _DEEPEST:
            raise XmpError("it is nested too deeply")

    def end(name: str) -> None:
        element = stack.pop()
        opening = _TAG.match(data, element.start)
        if opening and opening[0].endswith(b"/>"):
            element.end = opening.end()
        else:
            element.close, element.end = parser.CurrentByteIndex, data.index(b">", parser.CurrentByteIndex) + 1
        if name == f"{RDF} RDF":
            roots.append(element)

    def declaration(_version: str, encoding: str | None, _standalone: int) -> None:
        if (encoding or "utf-8").lower() != "utf-8":
            raise XmpError(f"it is in {encoding}, not UTF-8")

    def doctype(*_: object) -> None:
        raise XmpError("it has a DOCTYPE, which XMP does not allow")

    if b"\x00" in data.rstrip(b"\x00"):
        raise XmpError("it is not UTF-8 text")
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartNamespaceDeclHandler = lambda prefix, uri: prefixes.setdefault(uri, prefix) if prefix else None
    parser.CharacterDataHandler = lambda text: stack[-1].text.append(text)
    parser.XmlDeclHandler, parser.StartDoctypeDeclHandler = declaration, doctype
    try:
        parser.Parse(data.rstrip(b"\x00"), True)
    except expat.ExpatError as error:
        raise XmpError(f"it is not well-formed XML ({error})") from error
    if len(roots) != 1 or not roots[0].close:
        raise XmpError("it has no single rdf:RDF element to add to")
    return stack[0].children[0], roots[0]
