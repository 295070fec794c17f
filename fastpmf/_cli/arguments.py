"""The commands' arguments and help."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from fastpmf import __version__

# Rules of the reader that a --no-... flag turns off.
RULES = {
    "skip_empty_rows": "keep rows in which every cell is blank",
    "trim": "keep the spaces around cells",
    "fold_case": "keep Yes and yes apart",
    "parse_numbers": "keep numbers as text",
    "parse_dates": "keep dates as text",
    "tick_boxes": "read blanks beside a single label as gaps",
    "bin_numbers": "keep every distinct number as a level",
    "drop_identifiers": "model ids, timestamps and free text too",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    """Describe every command and its flags."""
    parser = _Parser(
        "fastpmf",
        description="Learn the joint distribution of a table's columns, and query it.",
        epilog="example: fastpmf fit survey.csv --rank 3 -o model.npz",
    )
    parser.add_argument("--version", action="version", version=f"fastpmf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str, example: str, *groups: Callable[[Any], None]) -> Any:
        subparser = commands.add_parser(
            name,
            help=job,
            description=f"{job[0].upper()}{job[1:]}. A file named - is stdin or stdout.",
            epilog=f"example:\n  fastpmf {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        subparser.add_argument(
            "--seed", type=int, default=0, help="the same seed gives the same result"
        )
        subparser.add_argument(
            "--threads", dest="n_threads", type=int, metavar="N", help="default: all usable cores"
        )
        for add in groups:
            add(subparser)
        return subparser

    job, example = "show how a file will be read, before any fit", "survey.csv --missing -99"
    command("inspect", job, example, _file, _training, _json)

    fit = command(
        "fit", "fit a model to a file", "survey.csv --rank 3 -o model.npz", _file, _training, _json
    )
    fit.add_argument(
        "--rank",
        type=_auto(int),
        default="auto",
        metavar="N",
        help="classes; by default, the best predictor",
    )
    fit.add_argument("--method", choices=["auto", "spa", "cnmf", "em", "ctd"], default="auto")
    fit.add_argument("--target", metavar="COLUMN", help="the column whose prediction matters")
    fit.add_argument(
        "--finish",
        type=lambda text: None if text == "none" else _auto(float)(text),
        default="auto",
        metavar="PENALTY",
        help="of the finish for --target, or none",
    )
    fit.add_argument("--validation", metavar="FILE", help="rows to choose on, and not to train on")
    fit.add_argument(
        "--smoothing", type=_auto(float), default="auto", help="0 is maximum likelihood"
    )
    fit.add_argument(
        "--n-init", type=_auto(int), default="auto", metavar="N", help="the number of starts"
    )
    fit.add_argument("--max-iter", type=int, metavar="N", help="the most passes")
    fit.add_argument("--max-triples", type=int, metavar="N", help="a cap for --method ctd")
    fit.add_argument("-o", "--output", metavar="MODEL", help="where to save the model")

    select = command(
        "select",
        "compare numbers of classes",
        "survey.csv --ranks 1-6",
        _file,
        _training,
        _selection,
        _json,
    )
    select.add_argument("--folds", type=int, metavar="N", help="add the cross-validated likelihood")
    select.add_argument(
        "--bootstrap", type=int, metavar="N", help="add the likelihood-ratio test, with N draws"
    )
    select.add_argument("-o", "--output", metavar="MODEL", help="where to save the best model")

    example = "survey.csv --by age gender -o report.html"
    job = "write a whole latent class study as one page"
    report = command("report", job, example, _file, _training, _selection, _output)
    many = {"nargs": "+", "action": "extend"}
    report.add_argument("--rank", type=int, metavar="N", help="default: the criterion's choice")
    report.add_argument(
        "--by",
        **many,
        metavar="COLUMN",
        help="describe the classes by these, and do not model them",
    )
    report.add_argument(
        "--covariates",
        **many,
        metavar="COLUMN",
        help="regress the class on these, and do not model them",
    )
    report.add_argument(
        "--names", **many, metavar="NAME", help="your names for the classes, in order"
    )
    report.add_argument("--save", metavar="MODEL", help="where to save the model")

    show = command(
        "show", "describe a model's classes", "model.npz --html model.html", _model, _json
    )
    show.add_argument("--html", metavar="FILE", help="write one self-contained page")

    query = _model, _file, _queries
    example = "model.npz new.csv --target vote"
    predict = command("predict", "add a prediction to each row", example, *query, _output)
    predict.add_argument("--target", metavar="COLUMN", help="default: the class, and its posterior")
    predict.add_argument(
        "--proba", action="store_true", help="add the probability of every outcome"
    )

    impute = command(
        "impute", "fill a file's gaps", "model.npz survey.csv -o filled.csv", *query, _output
    )
    impute.add_argument("--how", choices=["mode", "mean", "sample"], default="mode")
    impute.add_argument(
        "--columns", nargs="+", action="extend", metavar="COLUMN", help="fill only these"
    )

    score = command(
        "score", "give a file's log-likelihood", "model.npz new.csv --json", *query, _json
    )
    score.add_argument("--target", metavar="COLUMN", help="also give the accuracy on this column")
    score.add_argument("--weight", metavar="COLUMN", help="a column of row frequencies")

    example = "model.npz more.csv -o model.npz"
    update = command("update", "let a model see more rows", example, _model, _file, _json)
    update.add_argument("--decay", type=float, default=1.0, help="what each old row counts for")
    update.add_argument(
        "--n-rows", type=float, metavar="N", help="the old rows, for a first-format file"
    )
    update.add_argument("--weight", metavar="COLUMN", help="a column of row frequencies")
    update.add_argument("-o", "--output", metavar="MODEL", help="where to save the new model")
    _long(update, "ROW", "VARIABLE", "VALUE")

    sample = command("sample", "draw rows from a model", "model.npz -n 1000", _model, _output)
    sample.add_argument("-n", "--rows", type=int, default=10, metavar="N", help="default: 10")

    example = "answers.csv --gold known.csv"
    aggregate = command("aggregate", "merge crowd labels", example, _file, _output, _json)
    _long(aggregate, "TASK", "WORKER", "LABEL")
    aggregate.add_argument("--gold", metavar="FILE", help="tasks and their true labels")

    example = "ratings.csv --user 42 -n 5"
    recommend = command(
        "recommend",
        "list items for users, from ratings, purchases or a saved recommender",
        example,
        _file,
        _output,
        _json,
    )
    _long(recommend, "USER", "ITEM", "RATING")
    recommend.add_argument(
        "--purchases", action="store_true", help="read no ratings, as for a file of two columns"
    )
    recommend.add_argument(
        "--user", nargs="+", action="extend", metavar="ID", help="default: every user"
    )
    recommend.add_argument("-n", "--top", type=int, default=10, metavar="N", help="default: 10")
    recommend.add_argument("--by", choices=["rating", "likes"], default="rating")
    recommend.add_argument("--rank", type=_auto(int), default="auto", metavar="N")
    recommend.add_argument(
        "--save", metavar="FILE", help="save the recommender, to pass as FILE later"
    )
    return parser


def _model(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that fit -o wrote")


def _json(parser: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _output(parser: Any) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="default: stdout. A table is CSV, or Parquet if FILE ends in .parquet",
    )


def _file(parser: Any) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV or other delimited text, .xlsx, SPSS, Stata, or Parquet (or a folder of it)",
    )
    group = parser.add_argument_group("reading (detected by default)")
    many = {"nargs": "+", "action": "extend", "metavar": "CODE"}
    group.add_argument(
        "--sep",
        type=lambda text: "\t" if text in ("tab", r"\t") else text,
        help="a character, tab, spaces or ::",
    )
    group.add_argument("--encoding", help="such as utf-8 or cp1252")
    group.add_argument("--header", type=int, choices=[0, 1, 2], help="the number of header rows")
    group.add_argument(
        "--no-header", dest="header", action="store_const", const=0, help="columns are 0, 1, ..."
    )
    group.add_argument("--skip-rows", type=int, metavar="N", help="lines above the header")
    group.add_argument("--missing", **many, help="more codes that mean a gap, such as 99")
    group.add_argument("--not-missing", **many, help="markers that are answers, such as NA")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    group.add_argument(
        "--day-first", action=argparse.BooleanOptionalAction, help="how to read 01/02/2024"
    )
    group.add_argument(
        "--duplicates",
        choices=["error", "last"],
        default="error",
        help="a cell given twice in long format",
    )
    for rule, job in RULES.items():
        group.add_argument(
            f"--no-{rule.replace('_', '-')}", dest=rule, action="store_false", help=job
        )


def _long(parser: Any, *names: str) -> None:
    job = (
        "one cell per line, in these columns"
        if names[0] == "ROW"
        else "the columns; by default, found by name or the first three"
    )
    parser.add_argument("--long", nargs=3, metavar=names, help=job)


def _training(parser: Any) -> None:
    many = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    parser.add_argument(
        "--columns", **many, help="use only these: names, their beginnings, or Q1..Q5"
    )
    parser.add_argument("--drop", **many, help="leave these out")
    parser.add_argument("--multi", **many, help="split these into a yes/no variable per option")
    parser.add_argument(
        "--levels",
        **{**many, "metavar": "[COLUMN=]A,B,..."},
        help="levels in their order, as in size=S,M,L. Put one that has a comma in double quotes",
    )
    parser.add_argument("--weight", metavar="COLUMN", help="a column of row frequencies")
    design = parser.add_argument_group("a survey's design")
    design.add_argument(
        "--design-weight",
        metavar="COLUMN",
        help="sampling weights; beside --strata or --cluster, --weight is too",
    )
    design.add_argument("--strata", metavar="COLUMN")
    design.add_argument("--cluster", metavar="COLUMN", help="the primary sampling units")
    by_name = {"nargs": "+", "action": "extend"}
    parser.add_argument(
        "--shapes",
        **by_name,
        metavar="[COLUMN=]SHAPE",
        help="free, smooth, ordinal or normal: one for all that can take it, or by column",
    )
    parser.add_argument(
        "--bins",
        **by_name,
        metavar="[COLUMN=]N",
        help="a number of bins for all; or by column, a number or edges, as in age=18,40,65",
    )
    _long(parser, "ROW", "VARIABLE", "VALUE")


def _selection(parser: Any) -> None:
    parser.add_argument(
        "--ranks", type=_ranks, nargs="+", default=[range(1, 7)], help="default: 1-6"
    )
    parser.add_argument("--criterion", choices=["bic", "aic", "sabic", "caic", "cv"], default="bic")
    parser.add_argument("--n-init", type=int, metavar="N", help="the starts of each rank")


def _queries(parser: Any) -> None:
    parser.add_argument(
        "--unknown",
        choices=["warn", "ignore", "error", "rare"],
        default="warn",
        help="for labels unseen in training",
    )
    _long(parser, "ROW", "VARIABLE", "VALUE")


def _auto(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        return text if text == "auto" else kind(text)

    return number


def _ranks(text: str) -> Sequence[int]:
    if span := re.fullmatch(r"(\d{1,4})(?:-|\.\.|:)(\d{1,4})", text):
        return range(int(span[1]), int(span[2]) + 1)
    if not re.fullmatch(r"\d{1,4}(,\d{1,4})*", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a rank, a list like 2,3 or a span like 1-6"
        )
    return [int(part) for part in text.split(",")]
