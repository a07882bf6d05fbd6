"""The key=value syntax that the app and the commands share."""

import pytest

from commonfinder.tui.attributes import (
    AttributeSyntaxError,
    format_attribute_line,
    parse_attribute_arguments,
    parse_attribute_line,
)


def test_formatted_line_round_trips_as_line_and_as_argument():
    attributes = {"place": ["oslo, norway", 'the "fjord"'], "motto": ["e=mc2 x=y"], "job": ["vet"]}
    line = format_attribute_line(attributes)
    assert parse_attribute_line(line) == parse_attribute_arguments([line]) == attributes


def test_single_pair_argument_may_contain_comma():
    expected = {"city": ["Washington, DC"], "job": ["vet"]}
    assert parse_attribute_arguments(["city=Washington, DC", "job=vet,"]) == expected


@pytest.mark.parametrize("line", ["vet", "job=", "=vet", "job=vet city=oslo", "speaks=nb, en"])
def test_malformed_line_is_rejected(line):
    with pytest.raises(AttributeSyntaxError, match="key=value"):
        parse_attribute_line(line)
