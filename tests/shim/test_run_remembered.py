"""What a run says of remembered launches, and how many it keeps."""

import pytest

from cucatch.run.journal import Outcome

REPEATS = """
from remembering_scenarios import PARTLY, new_buffer, outcomes, repeat_until, scatter, spread
outcomes(cu, *[spread(cu, *new_buffer(cu))] * 4)
outcomes(cu, *[scatter(cu)[0]] * 3)
out, count = new_buffer(cu, short_by={bug})
outcomes(cu, *[spread(cu, out, count)] * 9)
print(cu.read(out, count - 1)[-1])
cu.DevicePrimaryCtxReset_v2(0)  # the stand-in has gone by the time that counts are read at exit
"""


def counts(done):
    names = ("checked", "proved", "remembered", "partly_remembered")
    return [done.summary[f"launches_{name}"] for name in names]


@pytest.mark.parametrize("variables", [{}, {"STAND_IN_REFUSES_FILES": "1"}], ids=["shared", "own"])
def test_a_launch_with_a_bug_is_checked_and_counted_each_time(stand_in, variables):
    done = stand_in.python(REPEATS.format(bug=1), **variables)
    assert (done.stdout, counts(done)) == ("7\n", [16, 0, 3, 2]), str(done)
    assert [violation.count for violation in done.violations] == [9]
    assert "16 launches checked (0 proved safe; 3 remembered, 2 in part)" in done.stderr


def test_nor_is_it_remembered_when_it_is_suppressed(stand_in):
    (rules := stand_in.folder / "rules").write_text("cucatch-suppressions 1\n* kernel=spread")
    done = stand_in.python(REPEATS.format(bug=1), flags=["--suppressions", rules])
    assert (done.status, counts(done)) == (0, [16, 0, 3, 2]), str(done)
    assert list(done.summary["suppressed"].values()) == [1]


@pytest.mark.parametrize(("flags", "remembered"), [([], [11, 2]), (["--no-prove"], [0, 0])])
def test_no_prove_turns_it_off(stand_in, flags, remembered):
    done = stand_in.python(REPEATS.format(bug=0), flags=flags)
    assert (done.status, done.stdout, counts(done)) == (0, "7\n", [16, 0, *remembered]), str(done)
    assert ("remembered" in done.stderr) == (not flags)


def test_a_node_whose_twin_is_refused_vouches_for_nothing(stand_in):
    done = stand_in.python("""
from settling_scenarios import captured, new_buffer, outcomes, replays, spread
out, count = new_buffer(cu)
cu.stand_in.refused_suffix = b"__cucatch"
outcomes(cu, spread(cu, out, count))
replays(cu, cu.instantiate(captured(cu, out, count)), 2)
cu.stand_in.refused_suffix = None
outcomes(cu, *[spread(cu, out, count)] * 2)
""")
    [refused] = done.summary["unchecked_launches"]
    assert (counts(done), refused["launches"]) == ([2, 0, 1, 0], 3), str(done)
    assert "would not launch" in refused["reason"]


FLOOD = """
from driver_api import parameter_list
from remembering_scenarios import outcomes, spread
out = cu.malloc(400)
launches = [spread(cu, out, count) for count in (*range(70, 101), 101)]
print(*outcomes(cu, *launches, *launches)[-32:])
kernel, values = cu.kernel("spread"), parameter_list(out, 0, 7)
for values.words[1] in range(1000, 1000 + 17_000):  # the table has room for 16,384
    cu.LaunchKernel(kernel, 1, 1, 1, 4, 1, 1, 0, 0, values, None)
cu.stand_in.queue.clear()
print(*outcomes(cu, *launches))
print(*outcomes(cu, *launches, *launches)[-32:])
cu.DevicePrimaryCtxReset_v2(0)
"""


def test_old_keys_give_way_to_new_ones_and_are_learnt_again(stand_in):
    done = stand_in.python(FLOOD)
    before, after, again = ([*map(int, line.split())] for line in done.stdout.splitlines())
    assert before == again == [Outcome.REMEMBERED] * 31 + [Outcome.CHECKED], str(done)
    assert after.count(Outcome.CHECKED) > 1 and after[-1] == Outcome.CHECKED
    assert [violation.count for violation in done.violations] == [5]
