import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from gnnfair import InputError
from gnnfair.config import Config
from gnnfair.config_files import read_options
from gnnfair.graph.cache import caching_in
from gnnfair.graph.neighbours import user_neighbours
from gnnfair.report import markup
from gnnfair.report.tables import table
from gnnfair.sweeps.plan import plan_of, run_names

CONFIGS = Path(__file__).parent.parent / "configs"


def rows(text, data=None):
    return {
        f"{one.variant.data}: {one.variant.name}": one for one in plan_of(tomllib.loads(text), data).recipes
    }


def test_a_setting_multiplies_only_the_rows_that_read_it():
    found = rows("""
        models = ["MLP", "rhgn"]
        mitigations = ["none", "Penalty + select", "postprocess"]
        n-epoch = 7
        [settings]
        penalty_weight = [0.1, 1]
        n_inp = [8]
    """)
    assert [name.removeprefix("synthetic: ") for name in found] == [
        "mlp",
        "mlp + penalty+select (penalty_weight=0.1)",
        "mlp + penalty+select (penalty_weight=1)",
        "mlp + postprocess",
        "rhgn (n_inp=8)",
        *[
            f"rhgn + penalty+select ({text})"
            for text in ("penalty_weight=0.1, n_inp=8", "penalty_weight=1, n_inp=8")
        ],
        "rhgn + postprocess (n_inp=8)",
    ]
    config = found["synthetic: mlp + penalty+select (penalty_weight=1)"].config()
    assert (config.settings.epochs, config.mitigation.penalty_weight) == (7, 1)
    assert config.mitigation.mitigation == ("penalty", "select")
    assert [one.repair for one in found.values()][2:4] == [None, {}]


def test_a_later_table_replaces_a_sweep_and_its_name():
    found = rows(
        """
        data = {a = "first", b = "second"}
        settings = {epochs = [1, 2]}
        [models.catgcn]
        [models.wide]
        model = "catgcn"
        epochs = 5
        [[override]]
        when = {data = "B", model = "wide"}
        epochs = 9
        """,
        {"b": "elsewhere"},
    )
    assert {name: one.config().settings.epochs for name, one in found.items()} == {
        "b: catgcn (epochs=1)": 1,
        "b: catgcn (epochs=2)": 2,
        "b: wide": 9,
    }
    assert {one.options["data"] for one in found.values()} == {"elsewhere"}


def test_a_new_place_replaces_the_files_of_the_old():
    (recipe,) = rows("data.shop = {edge_path = 'old.csv'}", {"shop": "new"}).values()
    assert (recipe.config().source.edge_path, recipe.options["data"]) == (None, "new")


def test_post_processing_is_swept_and_published_figures_stand_by_the_plain_row():
    found = rows("mitigations = ['postprocess', 'none']\nsettings.tolerance = [0, 0.1]\npublished.auc = 0.7")
    assert [(one.repair, one.variant.published) for one in found.values()] == [
        ({"tolerance": 0}, {}),
        ({"tolerance": 0.1}, {}),
        (None, {"auc": 0.7}),
    ]


def test_runs_that_would_differ_never_share_a_name(clicks):
    def name(graph=clicks, **options):
        return run_names(plan_of(options).recipes[0], 0, graph, "the same digest")

    other_label = replace(clicks, usual=replace(clicks.usual, label="bin_age"))
    assert len({name(), name(other_label), name(fused=False), name(epochs=3), name(threshold=0.4)}) == 5
    assert name() == name(label="gender", device="cpu")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("models = ['catgcn']", [True]),
        ("models = ['catgcn', 'graphsage', 'dt']", [False, False, False]),
        ("models = ['catgcn', 'graphsage']\nweight_balanced = true", [True, True]),
        ("models = {catgcn = {}, graphsage.weight_balanced = true}", [True, True]),
        ("models = {catgcn.weight_balanced = true, graphsage = {}}", [True, False]),
    ],
)
def test_all_models_weigh_the_classes_alike_unless_the_config_says_otherwise(text, expected):
    assert [one.config().settings.weight_balanced for one in rows(text).values()] == expected


def test_yaml_as_people_write_it(tmp_path):
    file = tmp_path / "study.yaml"
    file.write_text("settings: {learning_rate: [1e-3, 1.5E-2]}")
    assert [one.options["learning_rate"] for one in plan_of(read_options(file)).recipes] == [0.001, 0.015]
    for kind in (".yaml", ".json"):
        file.with_suffix(kind).write_text('{"override": {}, "override": {}}')
        with pytest.raises(InputError, match="override twice"):
            read_options(file.with_suffix(kind))


def test_the_cikm_study_has_the_published_commands():
    plan = plan_of(read_options(CONFIGS / "cikm2022.toml"))
    assert (len(plan.recipes), len(plan.seeds)) == (4, 10)
    for recipe in plan.recipes:
        options = read_options(CONFIGS / f"{recipe.variant.model}_{recipe.variant.data}.toml")
        published, ours = Config.of(options.pop("model"), options), recipe.config(seed=options["seed"])
        assert ours.settings.choose(dict(ours.given), 10**5) == published.settings.choose(
            dict(published.given), 10**5
        )
        assert list(recipe.variant.published) == plan.metrics


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learning_rat = 1", "No model or mitigation takes learning_rat"),
        ("penalty_weight = 1", "No model or mitigation takes penalty_weight"),
        ("models.mlp.diag_probe = 1\nmodels.catgcn = {}", "diag_probe in models.mlp"),
        ("learning_rate = [0.1, 0.2]", r"under \[settings\]"),
        ("models = ['catgnc']", "no model 'catgnc'"),
        ("models = ['mlp', 'MLP']", "repeats a name"),
        ("models = []", "models is empty"),
        ("mitigation = ['reweight', 'penalty']", "each in turn"),
        ("mitigations = ['rewight']", "rewight"),
        ("mitigations.x.postprocess.tolerance = 7", "tolerance"),
        ("mitigations.'reweigth+postprocess'.postprocess = {}", "no method reweigth"),
        ("mitigations.penalty_postprocess.postprocess = {}", "a mitigation, or name it"),
        ("mitigations.'penalty+postprocess'.mitigation = 'penalty'", "would run penalty"),
        ("models.a.model = ['mlp', 'rhgn']", "one model"),
        ("models.mlp.device = 'cuda'", "under the top level"),
        ("label = ['a', 'b']", "one label"),
        ("datasets = ['a']", "may have: title"),
        ("seeds = [1, 1]", "count twice"),
        ("seeds = 0", "seeds must be"),
        ("seeds = 1000000000000", "seeds must be"),
        ("settings.seed = [1, 2]", "under seeds"),
        ("settings.fused = [true, false]", "under the top level"),
        ("settings.dropout = [0.1, 0.1]", "values that differ"),
        ("settings.dropout = [0.1, 7]", r"catgcn \(dropout=7\) on synthetic"),
        ("models.mlp.mitigation = 'penalty'", "under mitigations"),
        ("metrics = ['f1']", "no metric 'f1'"),
        ("[[override]]\nwhen = {model = 'rhgn'}", "has no model 'rhgn'"),
        (f"settings = {{epochs = {[*range(1, 99)]}, patience = {[*range(99)]}}}", "rows at most"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        rows(text)


def test_what_is_derived_from_a_graph_is_kept_only_for_the_same_arrays(clicks):
    fewer = replace(clicks.items, relations={"click": clicks.items.relations["click"][::2]})
    with caching_in({}):
        first = user_neighbours(clicks)
        assert user_neighbours(replace(clicks, users=clicks.users[[]])) is first
        assert user_neighbours(replace(clicks, items=fewer)).degrees().sum() < first.degrees().sum()
    assert user_neighbours(clicks) is not user_neighbours(clicks)


def test_names_stay_text_in_markdown_and_latex():
    made = table(["name"], [["a|b"], ["<script>"], ["[x](y) _z_ bin_age"], ["\\input{x} 5% $&"]])
    assert markup.markdown(made, "").splitlines()[2:5] == [
        r"| a\|b |",
        r"| \<script\> |",
        r"| \[x\](y) \_z\_ bin_age |",
    ]
    assert r"\textbackslash{}input\{x\} 5\% \$\& \\" in markup.latex(made, "")


def test_a_sweep_shows_the_validation_accuracy_to_choose_by():
    configs = {}, {"settings": {"epochs": [1, 2]}}, {"settings": {"epochs": [1, 2]}, "metrics": "auc"}
    assert ["val_accuracy" in plan_of(config).metrics for config in configs] == [False, True, False]
