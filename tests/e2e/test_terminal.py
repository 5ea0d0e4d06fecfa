"""What a person sees on a terminal."""

import contextlib
import os
import re
from collections.abc import Iterator

import pytest
from harness import Covey, Running, Word, wait_until


class Terminal:
    """A pseudo-terminal that controls the commands which start within its `with` block."""

    def __init__(self, covey: Covey) -> None:
        self.covey = covey
        self.keyboard, self.device = os.openpty()
        os.set_blocking(self.keyboard, False)
        self.received = b""
        covey.env["TERM"] = "xterm"
        self.wrapper = ("sh", "-c", f'exec "$@" <>{os.ttyname(self.device)} >&0 2>&0', "sh")

    def __enter__(self) -> "Terminal":
        self._outer = self.covey.wrapper
        self.covey.wrapper += self.wrapper
        return self

    def __exit__(self, *_: object) -> None:
        self.covey.wrapper = self._outer
        os.close(self.keyboard)
        os.close(self.device)

    def run(self, *words: Word) -> Running:
        return self.covey.start("run", *words)

    def await_text(self, text: str) -> None:
        def arrived() -> bool:
            with contextlib.suppress(BlockingIOError):
                self.received += os.read(self.keyboard, 1 << 16)
            return text.encode() in self.received

        wait_until(arrived, f"{text!r} on the terminal")

    def screen(self) -> list[str]:
        """Return the rows that remain once each erased drawing is gone."""
        rows = [""]
        for token in re.findall(r"\x1b\[[\d;?]*[a-zA-Z]|.", self.received.decode(), re.DOTALL):
            if token == "\n":
                rows.append("")
            elif up := re.fullmatch(r"\x1b\[(\d+)A", token):
                del rows[-int(up[1]) :]
            elif token == "\x1b[J":
                rows[-1] = ""
            elif token[0] not in "\r\x1b":
                rows[-1] += token
        return [row for row in rows if row.startswith("[")]


@pytest.fixture
def terminal(covey: Covey) -> Iterator[Terminal]:
    with Terminal(covey) as opened:
        yield opened


def test_each_rank_has_a_colour_of_its_own(terminal: Terminal) -> None:
    terminal.run("-n", 3, "--", "echo", "hello")
    terminal.await_text("succeeded")
    assert len(set(re.findall(rb"\x1b\[(\d+)m\[worker:\d\]", terminal.received))) == 3


def test_no_color_is_honoured(covey: Covey, terminal: Terminal) -> None:
    covey.env["NO_COLOR"] = "1"
    terminal.run("--", r"printf '\033[31mred\n'")
    terminal.await_text("succeeded")
    assert terminal.screen() == ["[worker:0] red"]
    assert not re.search(rb"\x1b\[[\d;]*m", terminal.received)


def test_progress_bars_move_in_place_and_leave_one_row_each(
    covey: Covey, terminal: Terminal
) -> None:
    script = r"""
        printf '\r10%%'; printf '\r5%s%%' $COVEY_RANK
        until [ -e go ]; do sleep 0.02; done
        printf '\r100%%\n'
        """
    terminal.run("-n", 2, "--", script)
    terminal.await_text("50%")
    terminal.await_text("51%")
    covey.write("go", "")
    terminal.await_text("succeeded")
    assert sorted(terminal.screen()) == ["[worker:0] 100%", "[worker:1] 100%"]


def test_control_sequences_in_output_do_not_reach_the_terminal(terminal: Terminal) -> None:
    terminal.run("--", r"printf 'a\033[2J\033]0;title\007\016\377z\n'; exit 1")
    terminal.await_text("All of its output")
    for harmful in (b"\x1b[2J", b"\x1b]", b"\x07", b"\x0e", b"\xff"):
        assert harmful not in terminal.received


def test_rank_0_can_prompt_for_a_line_and_ctrl_c_cancels(covey: Covey, terminal: Terminal) -> None:
    run = terminal.run("--", "printf 'name? '; read name; echo hello $name; exec sleep 600")
    terminal.await_text("name? ")
    os.write(terminal.keyboard, b"Ada\n")
    terminal.await_text("hello Ada")
    os.write(terminal.keyboard, b"\x03")
    terminal.await_text("was cancelled")
    run.finish(130)
    assert covey.processes() == {}
