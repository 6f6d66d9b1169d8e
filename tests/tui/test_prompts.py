"""The line below the panels: editing a prompt, its history, and the footer."""

import random

import pytest
from textual import events

from batchlens_tui.app.model.dialogs import Prompt
from driving import using

pytestmark = pytest.mark.usefixtures("here")
CORPUS = "corpora/web"


async def answers_to(user, *keys, label="Name", **prompt):
    answers = []
    user.app.actions.ask(Prompt(label, answers.append, **prompt))
    await user.press(*keys, "enter")
    return answers


def pieces(user, style):
    return [text for text, its in user.app.browser.status.row_at(0) if its == style]


def cursor_column(user):
    row = user.app.browser.status.row_at(0)
    looks = [style for _, style in row]
    return sum(len(text) for text, _ in row[: looks.index("cursor")])


async def test_the_keys_of_a_shell_edit_a_prompt():
    async with using(CORPUS) as user:
        for keys, expected in (
            ("left left X", "one tXwo"),
            ("home right X", "oXne two"),
            ("ctrl+a left X end right Y", "Xone twoY"),
            ("home backspace delete ctrl+e delete backspace", "ne tw"),
            ("left left ctrl+k", "one t"),
            ("left left ctrl+u", "wo"),
            ("left ctrl+w", "one o"),
            ("up down f5", "one two"),
        ):
            assert await answers_to(user, *keys.split(), text="one two") == [expected]


async def test_a_paste_lands_at_the_cursor():
    async with using(CORPUS) as user:
        user.app.actions.ask(Prompt("Name", print, "ad"))
        await user.press("left")
        user.app.post_message(events.Paste("b\x1bc\n"))
        assert r"Name ab\x1bcd" in await user.press()


async def test_each_label_has_its_own_history():
    async with using(CORPUS) as user:
        for text in "abb":
            await answers_to(user, text)
        await answers_to(user, "z", label="Other")
        assert await answers_to(user, "up") == ["b"]
        assert await answers_to(user, "up", "up") == ["a"]
        assert await answers_to(user, "n", "up", "up", "down", "down", "down") == ["n"]
        assert await answers_to(user, "up", "up", "up", label="Other") == ["z"]


async def test_editing_an_old_answer_leaves_the_history_as_it_was():
    async with using(CORPUS) as user:
        await answers_to(user, "a")
        assert await answers_to(user, "up", "b") == ["ab"]
        assert await answers_to(user, "up", "up") == ["a"]


async def test_an_empty_answer_is_delivered_only_where_it_is_wanted():
    async with using(CORPUS) as user:
        assert await answers_to(user, "space") == []
        assert await answers_to(user, "space", may_be_empty=True) == [""]
        assert await answers_to(user, "escape", may_be_empty=True) == []


async def test_the_cursor_stays_in_sight_in_a_long_text():
    chance = random.Random(0)
    text = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=200))
    async with using(CORPUS, size=(40, 24)) as user:
        user.app.actions.ask(Prompt("Name", print, text))
        for keys, at in ([], 200), (["left"] * 40, 160), (["home"], 0), (["right"] * 40, 40):
            line = (await user.press(*keys)).splitlines()[-1]
            assert pieces(user, "cursor") == [(text + " ")[at]]
            assert line[cursor_column(user)] == (text + " ")[at]
            assert line[len(" Name ") :].strip("… ") in text


async def test_wide_characters_do_not_push_the_cursor_out_of_sight():
    async with using(CORPUS) as user:
        user.app.actions.ask(Prompt("Name", print, "日本\x1b" * 40 + "$"))
        assert "$" in (await user.press("left")).splitlines()[-1]


@pytest.mark.parametrize(("width", "fitting"), [(40, 2), (80, 6), (200, 10)])
async def test_the_footer_uses_its_width(width, fitting):
    hints = {str(number): "action" for number in range(10)}
    async with using(CORPUS, size=(width, 24)) as user:
        user.app.browser.status.hints = hints | {"?": "help", "q": "quit"}
        user.app.browser.status.say("")
        user.app.browser.status.repaint()
        assert (await user.press()).splitlines()[-1].endswith(" ? help  q quit ")
        assert [key.strip() for key in pieces(user, "accent")] == [*list(hints)[:fitting], "?", "q"]
