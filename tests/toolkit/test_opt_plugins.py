"""Other packages' passes in `cucatch-opt`, and what happens when they are broken."""

import pytest
from plugin_helpers import install

from cucatch.cli.opt import main

STORE = """.version 7.0
.target sm_75
.address_size 64
.entry k(.param .u64 p) { .reg .b64 %p; ld.param.u64 %p, [p]; st.global.u32 [%p], 1; ret; }
"""
PLUGIN = '''
import sys
from dataclasses import dataclass
from xdsl.ir import Dialect
from xdsl.universe import Universe
from cucatch.passes import *
from cucatch.transforms import InsertChecks

@dataclass(frozen=True)
class Mine(Pass):
    """Counts 100% of the checks.

    More text.
    """
    name = {name!r}
    prerequisite = InsertChecks
    min_size: int = 1
    label: str = "checks"

    def run(self, module):
        {body}

UNIVERSE = {universe}
'''
COUNT = "print(self.label, self.min_size, len(checks_of(module)), file=sys.stderr)"


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    def add(name="count", body=COUNT, universe=None, module="mine"):
        universe = universe or "Universe(all_passes={Mine.name: lambda: Mine})"
        source = PLUGIN.format(name=name, body=body, universe=universe)
        install(tmp_path, monkeypatch, module, source)

    return add


@pytest.fixture
def opt(tmp_path, capsys):
    def run(*arguments, text=STORE):
        (tmp_path / "k").write_text(text)
        try:
            status = main([*arguments, str(tmp_path / "k")])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, " ".join(out.split()), err

    return run


def test_help_gives_the_flag_its_summary_and_its_options(plugin, opt):
    plugin()
    status, out, err = opt("--help")
    assert (status, err) == (0, "")
    expected = '--count Counts 100% of the checks. Options: min-size=1 label="checks" IR dumps'
    assert f"passes of the plugin mine: {expected}" in out
    assert 'Options: metadata="parameters" relocatable=false' in out


@pytest.mark.parametrize("name", ["count", "cucatch-count"])
def test_a_pass_runs_each_time_with_its_options(plugin, opt, name):
    plugin(name)
    flags = [
        "--count",
        '--count=min-size=4 label="a a a"',
        f"--{name}",
        "-p",
        f"{name}{{min_size=2}}",
    ]
    status, _, err = opt(*flags)
    assert (status, err) == (0, "checks 1 1\na a a 4 1\nchecks 1 1\nchecks 2 1\n")


def test_a_prerequisite_takes_the_options_that_it_is_listed_with(plugin, opt):
    plugin()
    status, out, err = opt("--count", "--base-analysis=metadata=tagged", "--timing")
    assert (status, "cucatch.read_metadata" in out) == (0, True)
    assert "%  cucatch-insert-checks\n" in err and "%  count\n" in err


def test_mlir_is_converted_first(plugin, opt):
    plugin()
    kernel = "gpu.func @k() kernel { gpu.return }"
    assert opt("--count", text=f"gpu.module @m {{ {kernel} }}")[::2] == (0, "checks 1 0\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nowhere", "No module named 'nowhere'"),
        ("def f(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("", "no attribute 'UNIVERSE'"),
        ("UNIVERSE = 1", "must name an xdsl.universe.Universe"),
        ("from xdsl.universe import *; UNIVERSE = Universe(all_passes=['a'])", "dictionaries"),
        ("from xdsl.universe import *; UNIVERSE = Universe(all_passes={'a b': 1})", "no name"),
    ],
)
def test_a_broken_plugin_costs_one_warning(plugin, opt, tmp_path, monkeypatch, source, cause):
    plugin()
    expected = opt("--count")
    install(tmp_path, monkeypatch, "broken", source)
    status, out, err = opt("--count")
    warning, _, rest = err.partition("\n")
    assert (status, out, rest) == expected
    assert warning.startswith("cucatch-opt: warning: cannot load the plugin broken (")
    assert cause in warning
    assert "Traceback" in opt("--traceback")[2]


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"body": "1 / 0"}, "--count", "count failed (ZeroDivisionError"),
        ({"body": "raise error_at(checks_of(module)[0].op, 'no')"}, "--count", "k:4: no\n"),
        ({"body": "checks_of(module)[0].op.detach()"}, "--count", "count left invalid IR: "),
        ({}, "--count=min-size=big", "count: Incompatible types"),
        ({}, "--count=speed=1", '"speed"'),
        ({}, "--count=label=*.cu", "needs double quotes"),
        ({}, "--count=min-size=1,label=a=", "bad list of passes"),
        ({}, "--count=min-size=1 min_size=2", "more than once"),
        ({}, "--passes=cucatch-lower-checks,count", "count cannot run after cucatch-lower-checks"),
        ({"body": "pass\n    def __post_init__(self): {}[1]"}, "--count", "cannot be set up"),
        ({"universe": "Universe(all_passes={'count': Mine})"}, "--count", "returns the pass's"),
        ({"universe": "Universe(all_passes={'x': lambda: Mine})"}, "--x", "has the name 'count'"),
        ({"universe": "Universe(all_passes={'x': lambda: y})"}, "--x", "x of the plugin mine"),
    ],
)
def test_a_failing_pass_is_one_error_and_harms_no_other(plugin, opt, changes, flags, message):
    expected = opt("--insert-checks")
    plugin(**changes)
    status, out, err = opt(flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("cucatch-opt: error: ") and message in err
    assert opt("--insert-checks") == expected
    assert opt("--help")[::2] == (0, "")


@pytest.mark.parametrize("name", ["cucatch-insert-checks", "dce"])
def test_a_built_in_pass_keeps_its_name(plugin, opt, name):
    expected = opt("-p", name)
    plugin(name)
    status, out, err = opt("-p", name)
    assert (status, out, err.count("\n")) == (0, expected[1], 1)
    assert f"warning: mine's pass {name} is ignored" in err


@pytest.mark.parametrize("name", ["timing", "insert-checks", "help"])
def test_a_flag_that_is_taken_keeps_its_meaning(plugin, opt, name):
    plugin(name)
    status, _, err = opt(f"--{name}")
    assert (status, "checks 1 1" in err) == (0, False)
    assert f"run mine's pass with -p {name}" in err
    assert opt("-p", name)[2].endswith("checks 1 1\n")


def test_a_short_flag_goes_to_the_pass_whose_name_it_is(plugin, opt):
    plugin("cucatch-count", "print('long', file=sys.stderr)", module="first")
    plugin("count", module="second")
    assert opt("--count", "--cucatch-count")[::2] == (0, "checks 1 1\nlong\n")


def test_a_name_that_two_plugins_share_is_refused_when_it_is_used(plugin, opt):
    plugin(module="first")
    plugin(module="second")
    status, _, err = opt("--count")
    assert (status, "the plugins first and second each have a pass count" in err) == (2, True)
    assert opt("--insert-checks")[::2] == (0, "")
    assert "--count Unusable: " in opt("--help")[1]


def test_a_plugins_dialect_is_loaded_when_it_is_used(plugin, opt):
    plugin(universe="Universe(all_dialects={'bad': lambda: y, 'good': lambda: Dialect('good')})")
    assert opt()[::2] == (0, "")
    assert "the dialect bad of the plugin mine (NameError" in opt(text='"bad.op"() : () -> ()')[2]
    assert "good.op is not registered" in opt(text='"good.op"() : () -> ()')[2]
