"""Range analysis: conditions, over values known earlier, under which an access is in bounds.

An integer is a polynomial over atoms, exact modulo its width. Reading it as a number needs a proof
that it does not wrap. Bounds come from eliminating the atoms that vary, innermost first, with the
facts that hold at the access. A `Scope` says which atoms do not vary: nothing else may appear in a
condition. A select or phi is an atom with `choices`, until the facts where it is used leave only
one. Whatever is merely usual, such as that a size is positive, becomes a condition.

The layers, bottom to top. A module imports only those that are named before it.

| Layer | Modules |
|---|---|
| Algebra, with no IR | budget, polynomial, atoms, facts, usual, bounds, certainty, consequences |
| Patterns in the IR | constants, idioms, floats, comparisons |
| Each value's polynomial, and its number | integers |
| What branches show | conditions |
| Loops | recurrences, steady, bisection, induction |
| Selects, phis and arithmetic | choices, operations |
| All of these, for one scope | values |
| What passes ask | targets, safety, function |

Values are worked out on demand, so three calls go up, each declared by the layer that makes it:
`Integers._evaluate`, `Atom.choices` and `Certainty.resolvers`.
"""
