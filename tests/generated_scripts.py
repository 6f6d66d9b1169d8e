"""Random bash scripts, from a grammar that is wider than what the reader follows."""

import random
import re

NAMES = ("A", "B", "C", "N", "M", "L", "K")
SHOWN = (*(f'"${name}"' for name in NAMES), '"${L[*]}"', '"${#L[@]}"', '"${H[k]}"', '"$*"')
START = (
    "A=gpt2; B='a b'; C=; N=3; M=10; L=(x 'y z' 7); K=/d/e.tar.gz\n"
    "declare -A H=([k]=v)\nf() { C=$1; }\ng() { :; }\n"
)
# A rule is written <name>. One that is listed twice is twice as likely.
GRAMMAR = {
    "text": ["A", "B", "C", "K"],
    "whole": ["N", "M"],
    "name": ["<text>", "<text>", "<whole>", "L", "U"],
    "digit": ["0", "1", "2", "3"],
    "number": ["<digit>", "<digit>", "7", "12", "010", "0x1f", "10#09", "2#11", "-4"],
    "sum": [
        *["<number>", "<whole>", "$<whole>"] * 4,
        *["<sum> <sign> <sum>", "(<sum> <sign> <sum>)", "<whole><sign><digit>", "<sum> / 3"],
        *["<whole>++", "--<whole>", "<whole>--", "++<whole>", "(<whole> += <sum>)", "! <sum>"],
        *["(<whole> = <sum>)", "(<sum> ? <sum> : <sum>)", "~<whole>", "-<whole> ** 2", "<sum> % 5"],
        *["(<sum>, <sum>)", "${#L[@]}", "${#<text>}", "<whole> << 2", "<whole> >> 1"],
    ],
    "sign": ["+", "-", "*", "+", "<", ">=", "==", "!=", "&&", "||", "&", "|", "^"],
    "plain": ["gpt", "gpt2", "a", "b", "x.y", "/d/e", "7", "-v", "a,b", "Z"],
    "pattern": [
        *["<plain>", "gpt*", '"gpt*"', "*", "?", "*.", ".*", "*/", "[a-g]*", "[!a]", "$<text>"],
        *['"$<text>"', "\\*", "'a b'", "*[[:digit:]]", "a*b", "[^g]*"],
    ],
    "parameter": [
        *["$<name>", "${<name>}"] * 4,
        *["${<name><fallback><word>}", "${<text>:=<word>}", "${<name><trim><pattern>}"] * 2,
        *["${<name><swap><pattern>/<plain>}", "${<name>/<plain>}", "${<text>/a/&&}", "${#<name>}"],
        *["${<name>:<digit>}", "${<name>:<digit>:<digit>}", "${<name>: -2}", "${K:N:2}", "$#"],
        *["${<name>^^}", "${<name>,,}", "${<name>^}", "${<text>@Q}", "${L[<digit>]}", "${L[-1]}"],
        *["${L[@]}", "${L[*]}", "${#L[@]}", "${!L[@]}", "${L[@]:1}", "${L[@]:1:1}", "${L[N-2]}"],
        *[
            "${L[@]/x/q}",
            "${L[@]%z}",
            "$1",
            "${2:-d}",
            "$@",
            "$*",
            "${@:2}",
            "${H[k]}",
            "${K:1:-1}",
        ],
        *["$((<sum>))", "$((<sum>))", "$(echo <word>)", "$(basename $K)", '$(dirname "$K")'],
        *["$(seq 2 4)", "`echo a`", "$(cat words)", "$(< words)", "$(printf %s <plain>)"],
        *["$(echo a | tr a b)", "${H[$A]}", "${L[5]:-e}"],
    ],
    "fallback": [":-", "-", ":+", "+"],
    "trim": ["#", "##", "%", "%%"],
    "swap": ["/", "//", "/#", "/%"],
    "part": [
        *["<plain>", "<parameter>", '"<parameter>"'] * 3,
        *[
            '"<plain> <parameter>"',
            "'<plain> $A'",
            "''",
            '""',
            "\\ x",
            "\\$",
            "$'a\\tb'",
            '"\\"\\a"',
        ],
        *["$'\\x41'", '"it\'s"', "' p  q '", '"gpt*"'],
    ],
    "word": ["<part>", "<part>", "<part><part>"],
    "words": [
        *["<word>", "<word> <word>", "<word> <word> <word>"] * 2,
        *["{1..3}", "p{a,b}<part>", "{08..10}", "{a,$A}", "{a,{b,c}}", '"${L[@]}"', "w*", '"$@"'],
    ],
    "compare": ["-eq", "-ne", "-lt", "-ge"],
    "test": [
        *['[ "<parameter>" = "<plain>" ]', '[ "$<text>" != "gpt*" ]', '[ -z "<parameter>" ]'],
        *["[ -n $<whole> ]", "[ -n $U ]", '[ "$<text>" ]', "[ $<whole> <compare> <digit> ]"],
        *["[[ <parameter> == <pattern> ]]", "[[ $<text> != <pattern> ]]", "[[ -n <word> ]]"],
        *["[[ <whole> <compare> <number> ]]", "[[ $A == gpt* && ( -z $C || $N -gt 2 ) ]]"],
        *['[ ! "$A" = gpt2 -o -n "$C" ]', '[ -n "$B" -a $N -lt 4 ]', "[[ ! $C ]]", "(( <sum> ))"],
        *["[[ $A =~ ^g ]]", "[[ $A < $B ]]", "true", "false", "[ -f words ]", "[ -d words ]"],
        *['test "$<text>" = a', "! [[ $A == <pattern> ]]", "[ $# -gt 1 ]"],
    ],
    "simple": [
        *["<text>=<word>"] * 8,
        *["<whole>=$((<sum>))", "<text>+=<word>", "L=(<words>)", "L+=(<words>)"] * 2,
        *["L[<digit>]=<word>", "L=<word>", "H[k]=<word>", "H[$A]=<word>", "((<whole> += <sum>))"],
        *["((<whole>++))", 'let "<whole> = <sum>"', "unset <text>", "unset 'L[1]'", "shift"],
        *["export <text>=<word> <text>=<word>", "declare <text>=<word>", "declare -i <whole>"],
        *["<text>=<word> <text>=<word>", "set -- <words>", "shift 2", ": <word>", "declare -u C"],
        *["eval '<text>=$<name>'", "read <text> <<< <word>", "printf -v <text> %s <word>"],
        *["IFS=,", "unset IFS", "<whole>+=1", "<text>=<word> true", "echo <word> > /dev/null"],
    ],
    "statement": [
        *["<simple>"] * 14,
        *["if <test>; then <block>; fi", "if <test>; then <block>; else <block>; fi"],
        "if <test>; then <simple>; elif <test>; then <simple>; else <simple>; fi",
        *["<test> && <simple>", "<test> || <simple>", "<test> && <simple> || <simple>"],
        "case <word> in <pattern>) <block> <end> <pattern>|<pattern>) <simple> <end> "
        "*) <simple>;; esac",
        *["for <text> in <words>; do <round>; done", "for ((i=0; i<3; i++)); do <round>; done"],
        "j=0; while [ $j -lt 2 ]; do j=$((j+1)); <simple>; <test> && <leave>; <simple>; done",
        "j=0; until [ -f words -a $j = 2 ]; do j=$((j+1)); <simple>; <simple>; done",
        "for i in 1 2; do for j in 1 2; do <simple>; <test> && <leave> 2; <simple>; done; "
        "<simple>; done",
        *["( <block> )", "{ <block>; }", "{ <simple>; } | true", "{ <simple>; } & wait"],
        *["f() { <body>; }; f <words>", "f <words>", "A=<word> f <words>"],
        "if <test>; then g() { <simple>; }; fi; g",
    ],
    "end": [";;", ";;", ";;", ";&", ";;&"],
    "leave": ["break", "continue"],
    "block": ["<simple>", "<statement>", "<simple>; <simple>"],
    "round": ["<simple>", "<simple>; <test> && <leave>; <simple>", "C+=$<text>"],
    "body": [
        *["<simple>; <simple>", "local <text>=<word>; <simple>", "local <text>; <simple>; g"],
        *["<simple>; if <test>; then return; fi; <simple>", "<test> && local A; A=<word>"],
    ],
}
_RULE = re.compile(f"<({'|'.join(GRAMMAR)})>")


def generated(chance: random.Random) -> str:
    def expanded(text: str) -> str:
        return _RULE.sub(lambda rule: expanded(chance.choice(GRAMMAR[rule[1]])), text)

    return START + expanded("<statement>\n" * chance.randint(2, 5))
