"""Tells from a name, in English, German or Chinese, whether learners are meant to see the thing."""

import re
import unicodedata
from collections.abc import Collection

Words = tuple[str, ...]


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_TASK = _any_of(
    "exercises? exs? homeworks? hw assignments? problems? psets? ps sheets? worksheets? tasks? "
    "labs? quiz quizzes exams? midterm tests? projects? challenges? "
    "aufgaben? uebung(?:en)? (?:uebungs|aufgaben|arbeits)?blatt klausur(?:en)? hausaufgaben? "
    "pruefung(?:en)? "
    "练习题? 練習題? 习题 習題 作业 作業 考试 考試 试卷 測驗 测验 实验"
)
_JOINING = _any_of("of the von der des 的")
_FILLER = _any_of(
    r"\d+ [a-z] to for with and final all copy weeks? chapter ch lesson lecture unit part day "
    "notes? only students? zu zum zur fuer mit nur woche kapitel teil hinweise en de zh "
    "第[一二三四五六七八九十]* 章 节 周 课 含 附 带 及 版 学生"
)
_SOLUTION = _any_of("solutions? solns? answers? loe?sung(?:en)? antworten 答案 解答 题解 題解")
_TEACHER = _any_of(
    "instructors? teachers? lecturers? lehrer(?:innen)? lehrkraft lehrkraefte lehrenden? "
    "dozent(?:en|in|innen)? dozierenden? 教师 教師 讲师 講師 老师 老師"
)
# These also name ordinary things: a day on Mars, a table of staff.
_WEAK_SOLUTION = _any_of("sols? ans solved lsg geloest 解决方案")

_CLEARLY_SOLUTION = re.compile(
    rf"\b(?:(?:answer|solution)s? ?(?:keys?|manual)|(?:model|sample|reference) {_SOLUTION}"
    rf"|mark(?:ing)? ?scheme|{_TASK} (?:\d+ )?key(?: \d+)?$"
    rf"|(?:muster|beispiel|referenz|{_TASK}s?|{_TEACHER}){_SOLUTION}|{_SOLUTION} sets? \d+"
    r"|erwartungshorizont"
    r"|loe?sungs ?(?:blatt|blaetter|vorschlag|vorschlaege|schluessel|heft|hinweise?|skizzen?|bogen)"
    rf"|antwortschluessel|(?:参考|參考|标准|標準) 答案|{_TASK} (?:详解|解析)|评分标准)\b"
)
_CLEARLY_TEACHING = re.compile(
    rf"\b(?:{_TEACHER}(?: s)? ?"
    + _any_of(
        "notes? guides? manual handbook version edition copy only materials? resources files "
        "slides hinweise? notiz(?:en)? handreichung(?:en)? handbuch fassung ausgabe materialien "
        "band 版 用书 用書 手册 手冊 指南 笔记 筆記 备注 资料 資料 专用 專用 参考 课件 課件"
    )
    + r"|teaching notes|教案)\b"
)

# With one of these before or after it, "solution" is the lesson's subject.
_BEFORE_SUBJECT = _any_of(
    "numeric(?:al)? analytic(?:al)? exact approximate general particular optimal feasible unique "
    r"weak (?:power|fourier)\sseries closed\sform least\ssquares minimum\snorm steady\sstate "
    "periodic graphical iterative fundamental trivial preparing "
    "aqueous buffer saline salt saturated ideal solid stock acid(?:ic)? ionic chemical "
    r"survey short umfrage 寻找 (?:questions?|fragen|问题|問題)\s(?:and|und|与|和) "
    r"\w+(?:isch|iell|imal|iv)en? exakten? allgemeinen? waessrigen? gesaettigten?"
)
_AFTER_SUBJECT = _any_of(
    "of sets? spaces? methods? strateg(?:y|ies) techniques? curves? concepts? paths? "
    "concentrations? chemistry stoichiometry architect(?:ure|s)? design extraction generation "
    r"selection herstellen (?:and|und)\s(?:mixtures|solubility|gemische|loeslichkeit) "
    r"von der des eine[rs] \w+(?:isch|lich|ear|iell)er 抽取 提取 生成 检索 方法"
)
_AS_SUBJECT = re.compile(
    rf"\b(?:{_BEFORE_SUBJECT} {_SOLUTION}|{_SOLUTION} {_AFTER_SUBJECT}|(?:问题|問題|疑难) 解答)\b"
)

# Chinese has no spaces, so the words that matter are cut out. 问题解决 is "problem solving".
_CHINESE = re.compile(
    "|".join(
        [
            "解决方案|[问問主话]题|問題|题解(?![决析释读])|題解(?![決析釋讀])|[练練]?[习習][题題](?!解$)",
            "第[一二三四五六七八九十]*|答案|解答(?!题)|详解|解析|评分标准|教案(?!例)",
            "练习|練習|作业|作業|考试|考試|试卷|測驗|测验|实验|学生|[参參]考|标准|標準",
            "[教讲講老][师師]|用[书書]|手[册冊]|指南|[笔筆][记記]|备注|[资資]料|[专專]用|[课課]件",
            "疑难|寻找|抽取|提取|生成|检索|方法|[章节周课含附带及版的与和]",
        ]
    )
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


def words_in(name: str) -> Words:
    name = re.sub("(?<=[a-z])(?=[A-ZÄÖÜ])", " ", unicodedata.normalize("NFKC", name))
    name = _CHINESE.sub(r" \g<0> ", name.casefold().translate(_UMLAUTS))
    return tuple(re.findall(r"\d+|[a-z]+|[^\W\d_a-z]+", name))


def topic_of(words: Words) -> Words:
    """What is left without numbers, and words such as "exercise" and "week"."""
    topic = tuple(word for word in words if not re.fullmatch(f"{_TASK}|{_FILLER}", word))
    return () if all(re.fullmatch(_JOINING, word) for word in topic) else topic


def names_solution(words: Words, topics: Collection[Words], *, is_data: bool) -> bool:
    """`topics` are those of the course's other names: `loops-solved` is the solution to `loops`."""
    if _CLEARLY_SOLUTION.search(" ".join(words)):
        return True
    others = tuple(word for word in words if not re.fullmatch(_SOLUTION, word))
    if others != words:
        rest = topic_of(others)
        return not rest or rest in topics or not _is_subject(words, is_data)
    if words[-1:] == ("key",) and (rest := topic_of(words[:-1])) and rest in topics:
        return True
    return _marks_a_copy(_WEAK_SOLUTION, words, topics, is_data)


def names_teaching_material(words: Words, topics: Collection[Words], *, is_data: bool) -> bool:
    return bool(_CLEARLY_TEACHING.search(" ".join(words))) or _marks_a_copy(
        _TEACHER, words, topics, is_data
    )


def is_for_instructors(*labels: str) -> bool:
    """Whether a directive's name or a tag, such as `instructor`, reserves what it marks."""
    return any(names_teaching_material(words_in(label), (), is_data=False) for label in labels)


def is_instructors_title(title: str) -> bool:
    """A box that is headed just "Instructor" introduces one."""
    words = words_in(title)
    is_task = any(re.fullmatch(_TASK, word) for word in words)
    if is_task or len(words) < 2:
        return bool(_CLEARLY_TEACHING.search(" ".join(words)))
    return is_for_instructors(title)


def _is_subject(words: Words, is_data: bool) -> bool:
    # Mathematics has its problems, and only homework has the other kinds of task.
    if any(re.fullmatch(_TASK, word) and not word.startswith("problem") for word in words):
        return False
    describes_data = is_data and words[0] in ("solution", "answer")
    return describes_data or bool(_AS_SUBJECT.search(" ".join(words)))


def _marks_a_copy(marker: str, words: Words, topics: Collection[Words], is_data: bool) -> bool:
    """Whether the marker stands alone, with a task, or with the name of something else."""
    others = tuple(word for word in words if not re.fullmatch(marker, word))
    if others == words:
        return False
    if rest := topic_of(others):
        return rest in topics and not is_data
    return not is_data or any(re.fullmatch(_TASK, word) for word in others)
