"""The dialog that edits the user's searchable attributes."""

from commonfinder.plugin import InvalidInputError

from ...attributes import AttributeSyntaxError, format_attribute_line, parse_attribute_line
from ..session import Session
from .dialog import Field, FormDialog

_COMMON_FIELDS = {
    "job": Field("Job", placeholder="nurse"),
    "city": Field("Town or city", placeholder="Oslo"),
    "hobby": Field("Interests", placeholder="chess, sailing"),
}


def create_attributes_dialog(session: Session) -> FormDialog:
    current = session.view.attributes

    async def save_attributes(*texts: str) -> str:
        *common_texts, other_text = texts
        try:
            other_attributes = parse_attribute_line(other_text)
        except AttributeSyntaxError as error:
            raise InvalidInputError(str(error)) from None
        attributes = {}
        for key, text in zip(_COMMON_FIELDS, common_texts, strict=True):
            values = current.get(key, [])
            if text != ", ".join(values):  # an unedited value may itself contain a comma
                values = [value for value in text.split(",") if value.strip()]
            if values := values + other_attributes.pop(key, []):
                attributes[key] = values
        await session.commit_change(session.client.set_attributes(attributes | other_attributes))
        return "Saved your details."

    fields = [
        Field(field.label, ", ".join(current.get(key, [])), field.placeholder)
        for key, field in _COMMON_FIELDS.items()
    ]
    others = {key: values for key, values in current.items() if key not in _COMMON_FIELDS}
    label = "Anything else, as label=value"
    fields.append(Field(label, format_attribute_line(others), "speaks=Spanish, school=NTNU"))
    description = (
        "What should searches find you by? All of it is optional. Nobody can read this list, but"
        " someone who guesses a word can confirm it."
    )
    return FormDialog("Your details", description, fields, save_attributes)
