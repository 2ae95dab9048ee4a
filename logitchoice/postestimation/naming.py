"""What each parameter of a fit is an estimate of, as tables and plots need to know it."""

from logitchoice.data.design import Design
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.postestimation.fit import Fit
from logitchoice.report.lines import Line
from logitchoice.report.pieces import Codings, Piece


def normalisation(design: Design) -> dict[str, str]:
    """What the coefficients favour, or what they are measured from, as a fact to show."""
    if design.roles.outcome.is_binary:
        return {"Event": design.event_name(design.alternatives[1])}
    if design.structure.n_individual:
        return {"Base alternative": str(design.alternatives[design.base])}
    return {}


def parameter_lines(fit: Fit) -> list[Line]:
    """One for each parameter, without its figures."""
    design = fit.design
    columns = [column.name for part in design.parts.values() for column in part.columns]
    codings = Codings({factor.code: factor.levels for factor in design.factors if factor.levels}, columns)
    segments = set(fit.problem.heterogeneity.segments or ())
    of_outside = f"Intercept:{design.roles.outside}"

    def line_of(each: Parameter) -> Line:
        column, alternative = each.column, each.alternative
        if design.outside_constant and column == of_outside:
            column, alternative = "Intercept", str(design.roles.outside)
        return Line(
            each.name,
            pieces=(Piece(each.name),) if column is None else codings.pieces(column),
            column=column,
            alternative=alternative,
            segment=next((part for part in each.prefix.split(".") if part in segments), None),
            term=each.term,
            group=each.group,
            prefix="" if column is None else each.prefix,
            is_constant=each.constant or (each.role is Role.MEMBERSHIP and column == "Intercept"),
            is_spread=each.role is Role.SPREAD,
            in_logs=each.in_logs,
        )

    return [line_of(each) for each in fit.space.parameters]
