"""The rules for a Machine's and a MachineSet's own fields."""

from nodesmith.admission.autoscaling import check_bounds
from nodesmith.admission.selectors import check_metadata, label_problem, read_selector
from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.api import keys
from nodesmith.api.findings import Severity, nearest, parse_path
from nodesmith.api.machineset import excess_of
from nodesmith.api.upgrade import later_note, reversions
from nodesmith.specs.fields import Field
from nodesmith.specs.rules import Context

TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def validate_own_fields(template: MachineTemplateView, context: Context) -> None:
    _cluster_label(template, context)
    _node_settings(template.machine["spec"])
    if template.is_set:
        _selector(template)
        if (replicas := template.root["spec"]["replicas"]).number < 0:
            replicas.report(Severity.UNWORKABLE, "must not be negative")
        elif excess := excess_of(replicas.number):
            replicas.refuse(excess, "lower it")
        check_metadata(template.machine["metadata"], Severity.UNWORKABLE)
        template.findings.extend(check_bounds(template.root["metadata"]["annotations"].value or {}))
    else:
        for key in keys.DELETE_ANNOTATIONS:
            if (mark := template.root["metadata"]["annotations"][key]).value == "":
                mark.warn("is empty, and so does not mark the Machine", 'write "true"')


def validate_change(new: MachineTemplateView, old: MachineTemplateView) -> None:
    spec, old_spec = new.root["spec"], old.root["spec"]
    if new.is_set:
        if read_selector(spec["selector"].apart()) != read_selector(old_spec["selector"].apart()):
            spec["selector"].refuse("selector is immutable", "make a new MachineSet")
        _upgraded_fields(new, old)
    elif new.root["metadata"]["deletionTimestamp"]:
        for stage in ("preDrain", "preTerminate"):
            hooks, before = spec["lifecycleHooks"][stage], old_spec["lifecycleHooks"][stage].value or []
            if changed := [hook["name"].text for hook in hooks if hook.value not in before]:
                hooks.refuse(f"hooks are immutable once a Machine is being deleted: {', '.join(changed)} changed")


def _upgraded_fields(new: MachineTemplateView, old: MachineTemplateView) -> None:
    """Refuse to undo `nodesmith upgrade`."""
    before, after = (view.root["metadata"]["annotations"].value or {} for view in (old, new))
    inherited = reversions(before, old.provider_spec.value)
    for field, problem in reversions(later_note(before, after), new.provider_spec.value).items():
        if field not in inherited:
            new.provider_spec.at(parse_path(field)).refuse(problem)


def _cluster_label(template: MachineTemplateView, context: Context) -> None:
    label, cluster = template.cluster_label, context.cluster_id
    advice = f"write {cluster}" if cluster else "write the cluster's id"
    if not label.given:
        if context.offline:
            label.warn("is not given, so no instance is made unless the webhooks are on to add it", advice)
    elif not label:
        label.report(Severity.UNWORKABLE, "is empty, so no instance will be made", advice)
    elif cluster and label.text != cluster:
        label.report(
            Severity.UNWORKABLE, f"{label.text!r} is not this cluster's id, so no instance will be made", advice
        )


def _selector(template: MachineTemplateView) -> None:
    source, labels = template.root["spec"]["selector"], template.labels
    if (selector := read_selector(source)) is None:
        return
    if selector.empty:
        source.report(
            Severity.UNWORKABLE, "is empty, so the set will make no Machine", "copy the template's labels here"
        )
    unmet = [f"{key}={value}" for key, value in selector.match_labels.items() if labels.get(key) != value]
    unmet += [str(requirement) for requirement in selector.match_expressions if not requirement.matches(labels)]
    if unmet:
        template.machine["metadata"]["labels"].refuse(
            "`selector` does not match template `labels`", f"they must satisfy {', '.join(unmet)}"
        )


def _node_settings(spec: Field) -> None:
    check_metadata(spec["metadata"], Severity.UNWORKABLE)
    for taint in spec["taints"]:
        if problem := label_problem(taint["key"].text, taint["value"].text):
            taint.report(Severity.UNWORKABLE, problem)
        if (effect := taint["effect"]).text not in TAINT_EFFECTS:
            message = f"{effect.text!r} is not one of {', '.join(TAINT_EFFECTS)}"
            effect.report(Severity.UNWORKABLE, message, nearest(effect.text, TAINT_EFFECTS))
