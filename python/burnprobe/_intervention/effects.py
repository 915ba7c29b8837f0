"""The outcome of an intervention."""

import pandas as pd

from burnprobe._studies.space import Results


class Effects:
    """What `intervene` gives. In a notebook it shows as the report that it has joined."""

    __module__ = "burnprobe"

    def __init__(self, results: Results, id: str, behaviour: str, towards: str) -> None:
        self.results = results
        table = results.table("interventions")
        is_own = (table[["id", "behaviour", "towards"]] == [id, behaviour, towards]).all(axis=1)
        self.table = table[is_own].reset_index(drop=True)
        """Its rows of `interventions.csv`."""

    @property
    def dose_response(self) -> pd.DataFrame:
        """By dose: the mean `change` in behaviour, its `low` and `high`, and `random_low` and `random_high`, the range
        of the controls' means."""
        rows = self.table[self.table["measure"] == "change"].set_index("dose")
        random = rows[rows["edit"] == "random"].groupby("dose")["value"].agg(random_low="min", random_high="max")
        response = rows[rows["edit"] == "probe"][["value", "low", "high"]].join(random)
        response.loc[0.0] = 0.0
        return response.rename(columns={"value": "change"}).sort_index()

    @property
    def side_effects(self) -> pd.DataFrame:
        """By `test`, `method` and `dose`: the share of rows `off_manifold`, the `kl`, and each `keep:COLUMN`."""
        rows = self.table[self.table["measure"].str.match("off_manifold|kl|keep:") & (self.table["edit"] == "probe")]
        edits = ["test", "method", "dose"]
        table = rows.pivot(index=edits, columns="measure", values="value").rename_axis(columns=None).reset_index()
        return rows[edits].drop_duplicates().merge(table)

    @property
    def tcav(self) -> pd.DataFrame:
        """The share of the texts whose behaviour rises along a direction, as `value`, `low` and `high`: first for the
        probe's, and then for each that was fitted to permuted labels. It is empty without a gradient."""
        return self.table[self.table["measure"] == "tcav"].set_index("edit")[["value", "low", "high"]]

    @property
    def audit(self) -> pd.DataFrame:
        """The seven steps from decodable to used, for this probe and behaviour."""
        audit, keys = self.results.audit, ["task", "probe", "layer", "behaviour", "towards"]
        return audit[(audit[keys] == self.table[keys].iloc[0]).all(axis=1)].drop(columns=keys).set_index("step")

    def __repr__(self) -> str:
        first = self.table.iloc[0]
        return f"<burnprobe.Effects of {first['task']!r} in {first['layer']} on {first['behaviour']!r}>"

    def _repr_html_(self) -> str:
        return self.results._repr_html_()
