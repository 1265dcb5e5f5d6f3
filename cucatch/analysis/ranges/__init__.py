"""Range analysis: conditions, over values known earlier, under which an access is in bounds.

An integer is a polynomial over atoms, exact modulo its width (`values`, `operations`). Reading it
as a number needs a proof that it does not wrap. Bounds come from eliminating the atoms that vary,
innermost first, with the facts that hold at the access (`bounds`, `facts`, `induction`). A
`Scope` says which atoms do not vary: nothing else may appear in a condition.

A select or phi is an atom with `choices`, until the facts where it is used leave only one
(`certainty`). Whatever is merely `usual`, such as that a size is positive, becomes a condition.
"""
