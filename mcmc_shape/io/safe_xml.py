"""XML that cannot pull in other files or expand itself."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat


def parse_xml(content: bytes) -> Element:
    def check_doctype(name: str, system_id: str | None, public_id: str | None, has_subset: bool) -> None:
        if system_id or has_subset:
            raise ValueError("its DOCTYPE declares entities or refers to another file, which is not allowed.")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, check_doctype
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not valid XML, or it is cut short: {error}.") from None
    return builder.close()
