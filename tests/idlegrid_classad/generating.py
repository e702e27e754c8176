"""Seeded expressions and ads, as text. Most operands have the type that their operator wants, and some do not."""

import re
from random import Random


def _strings(words, *phrases):
    return [f'"{text}"' for text in [*words.split(), *phrases]]


# In a form, a capital letter stands for an expression of that kind; X is of any kind.
_ATOMS = {
    "I": ["0", "1", "2", "3", "7", "10", "64", "-1", "-7", "2048", "4294967296", "9223372036854775807"],
    "R": ["0.0", "0.5", "1.0", "2.5", "3.5", "-2.5", ".25", "1e3", "1e-3", "1e308"],
    "B": ["true", "false", "TRUE"],
    "S": _strings(
        r"a A b ab abcabc LINUX linux true 12 -2.5 1e2x é x@y.z a@b@c 1.9 1.10 1.010 1.0 v2a _ a\\b \t",
        *["", " ", "a,b", "b, A ,c", ",a,,b", "1,2,6", "3 -4.5", "a;b c", "x=1 y='2 3'", "x=2;z=a b"],
    ),
    "P": _strings(r"a ^a b$ ^(?!a) (a)(b)? [[:digit:]]+ \\d\\.\\d{2} a|B ( ^.$ \\Q.\\E (?i)linux"),
    "O": ['"i"', '"f"', '"g"', '"ms"', '""'],
    "W": ['"-"', r'"<\\0>"', r'"\\1"', '""'],
    "D": ['","', '";"', '", "', '".@"'],
    "C": ['"<"', '"<="', '"=="', '"!="', '">"', '">="', '"is"', '"isnt"'],
    "L": ["{}", "{1, 2, 4}", '{"a", "B"}', "{2.5, 1}"],
    "A": ["[]", '[i = 5; s = "in"]', "[k = i; r = MY.k + 1]"],
    "T": ["absTime(86400, 0)", "absTime(1700000000, 3600)", 'absTime("2024-02-29T23:30:00-05:00")'],
    "U": ["relTime(5)", "relTime(90061)", "relTime(3600.5)"],
}
_FORMS = {
    "I": """I + I; I - I; I * I; I / I; I % I; -I; +I; ~I; I & I; I | I; I ^ I; I << I; I >> I; I >>> I; int(X);
        floor(N); ceiling(N); round(N); pow(I, I); quantize(I, I); size(S); size(L); size(A); strcmp(S, S);
        stricmp(S, S); versioncmp(S, S); stringListSize(S); stringListSize(S, D); A.i; A["i"]; {I, I}[I]; B + B;
        countMatches(i > 1, {[i = 1], [i = 7]}); getHours(U); getDays(U); getYear(T); getDayOfWeek(T); getMonth(T)""",
    "R": """N + R; R - N; R * N; N / R; R % N; -R; real(X); pow(N, N); quantize(N, N); quantize(N, L); sum(L); avg(L);
        min(L); max(L); max({N, N}); stringListSum(S); stringListAvg(S); stringListMin(S, D); stringListMax(S); A.r""",
    "B": """B && B; B || B; B && B && B; B || B && B; !B; N < N; N <= N; N > N; N >= N; N == N; N != N; S == S; S != S;
        S < S; X =?= X; X =!= X; X is X; X isnt X; bool(X); isUndefined(X); isError(X); isString(X); isInteger(X);
        isReal(X); isBoolean(X); isList(X); isClassAd(X); member(X, L); identicalMember(X, L); anyCompare(C, L, X);
        allCompare(C, L, N); regexp(P, S); regexp(P, S, O); regexpMember(P, L); stringList_regexpMember(P, S);
        stringListMember(S, S); stringListIMember(S, S, D); stringListsIntersect(S, S); stringListSubsetMatch(S, S);
        stringListISubsetMatch(S, S); versionGT(S, S); versionLE(S, S); versionEQ(S, S); version_in_range(S, S, S);
        T < T; U >= U""",
    "S": """strcat(S, X); strcat(S, S, I); toUpper(S); toLower(S); string(X); substr(S, I); substr(S, I, I); join(D, L);
        join(L); join(D, S, X); regexps(P, S, W); regexps(P, S, W, O); replace(P, S, W); replaceAll(P, S, W);
        interval(I); L[I]; A.s; formatTime(T, "%y-%m-%d %j"); envV1ToV2(S); mergeEnvironment(S, S); listToArgs(L)""",
    "L": """{X}; {N, N, N}; {S, S}; split(S); split(S, D); splitUserName(S); splitSlotName(S); {A, A}.i; argsToList(S);
        evalInEachContext(i * 2, {[i = 1], [i = 2.5]})""",
    "A": "[i = I; r = R; s = S]; [k = X]",
    "T": "T + U; T - U",
    "U": "T - T; U + U; U - U; -U; U * N; U / N",
}
_ANY_KIND = ["(K)", "(K)", "B ? K : K", "ifThenElse(B, K, K)", "X ?: (K)", "undefined ?: (K)"]
_KINDS = "IIIRRBBBSSSLATU"
_NAMED_KINDS = "IRBSLA"


def question(random: Random) -> tuple[str, str, str]:
    return expression(random, random.choice(_KINDS), random.randint(1, 3)), ad(random), ad(random)


def ad(random: Random) -> str:
    """An attribute is named after its kind, and may refer to any other, in a circle too."""
    kinds = random.sample(_NAMED_KINDS, random.randint(2, len(_NAMED_KINDS)))
    return "[" + "; ".join(f"{kind} = {expression(random, kind, random.choice([0, 0, 1]))}" for kind in kinds) + "]"


def expression(random: Random, kind: str, depth: int) -> str:
    if kind == "X" or random.random() < 0.04:
        kind = random.choice(_KINDS)
    elif kind == "N":
        kind = random.choice("IR")
    if depth == 0 or kind not in _FORMS:
        return _atom(random, kind)
    forms = [form.replace("K", kind) for form in _ANY_KIND] if random.random() < 0.15 else _forms(kind)

    def operand(letter):
        text = expression(random, letter[0], random.randrange(depth))
        return f"({text})" if random.random() < 0.5 or letter.string.startswith(".", letter.end()) else text

    return re.sub(r"\b[A-Z]\b", operand, random.choice(forms))


def _forms(kind):
    return [form.strip() for form in re.split(r";(?![^\[]*\])", _FORMS[kind])]


def _atom(random, kind):
    chance = random.random()
    if chance < 0.05:
        return random.choice(["undefined", "error", "missing"])
    if chance < 0.25 and kind in _NAMED_KINDS:
        return random.choice(["", "", "MY.", "TARGET.", "self.", "other."]) + random.choice([kind, kind.lower()])
    return random.choice(_ATOMS[kind])
