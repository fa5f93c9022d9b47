"""Damages JSON values and lines at random, in the ways that new releases, odd tools and torn writes do."""

import copy
import json

ODD_VALUES = (
    *(None, True, False, 0, -1, 7, 0.5, 10**11 - 1, 10**13, 10**14 + 0.5, 10**25, 1e308, -1e308),
    *("", " ", "\n", "/", "..", "a/b", "7", "²", "\x00", "\ud83d", "\u2028", "語", "<b>{{x}}", "%s {0}", "{", "[]"),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "data:image/png;base64,AAAA", "word " * 15_000),
    *([], [None], [[]], [7], ["x"], [{}], [{"type": []}], [{"type": "text", "text": 7}]),
    *({}, {"type": {}}, {"id": []}, {"text": None}, json.loads("[" * 90 + "]" * 90)),
)


def places_in(value):
    """Each container with each of its keys, at every depth."""
    for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
        yield value, key
        yield from places_in(value[key])


def mutated(value, chance):
    """A copy of an object, changed in one to three places."""
    value = copy.deepcopy(value)
    for _ in range(chance.randint(1, 3)):
        if places := list(places_in(value)):
            holder, key = chance.choice(places)
            if chance.random() < 0.15:
                del holder[key]
            else:
                holder[key] = _in_place_of(holder[key], [other[at] for other, at in places], chance)
    return value


def _in_place_of(old, others, chance):
    roll = chance.random()
    if type(old) is str and old.startswith('{"') and roll < 0.6:
        try:
            return json.dumps(mutated(json.loads(old), chance))
        except ValueError:
            return old[1:]
    if type(old) is str and roll < 0.2:
        cut = chance.randint(0, len(old))
        return chance.choice([old[:cut], old[cut:], old[:cut] + chance.choice("\"'`\\({[\n\x00") + old[cut:]])
    return copy.deepcopy(chance.choice(others if roll > 0.9 else ODD_VALUES))


def mutated_line(line, chance):
    """Still one line, and mostly still JSON."""
    if chance.random() < 0.9:
        return json.dumps(mutated(json.loads(line), chance)).encode()
    cut = chance.randrange(len(line))
    junk = chance.randbytes(3).replace(b"\n", b"")
    return chance.choice([line[:cut], line[cut:], line[:cut] + junk + line[cut:], line + line])
