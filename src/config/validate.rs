//! The checks on a config that need no data.

use super::*;

/// Keys that only some tasks read. Elsewhere they are refused, so that none is silently ignored.
pub(super) const TASK_KEYS: &[(&str, &[TaskKind])] = {
    use TaskKind::*;
    const LABELLED: &[TaskKind] = &[Node, Graph, Edge];
    &[
        ("task.target", &[Link, Node, Edge]),
        ("task.label", LABELLED),
        ("task.objective", LABELLED),
        ("task.positive", LABELLED),
        ("task.class_weights", LABELLED),
        ("task.folds", LABELLED),
        ("task.fold", LABELLED),
        ("task.snapshots", &[Link, Node, Edge]),
        ("task.rank", &[Link]),
        ("task.negatives", &[Link]),
        ("task.decoder", &[Link]),
        ("task.loss", &[Link]),
        ("task.penalty", &[Link]),
        ("task.reciprocal", &[Link]),
        ("model.paths", &[Link]),
        ("model.path_hops", &[Link]),
        ("model.path_width", &[Link]),
        ("model.path_budget", &[Link]),
        ("model.path_weight", &[Link]),
        ("train.path_batch", &[Link]),
        ("model.pool", &[Graph]),
    ]
};

/// The keys that [`Config::retire`] may be called with.
pub(super) const RETIRABLE: [&str; 9] = [
    "task.valid",
    "task.test",
    "task.snapshots",
    "task.penalty",
    "model.input_share",
    "model.path_hops",
    "model.path_width",
    "model.path_budget",
    "train.path_batch",
];

const MAX_HIDDEN: usize = 8192;
const MAX_NEGATIVES: u32 = 65_536;
const MAX_LAYERS: usize = 256;

impl Config {
    pub(super) fn validate(&self) -> Result<()> {
        self.validate_task()?;
        self.validate_model()?;
        self.validate_train()
    }

    /// Refuses `key` unless `ok`.
    fn require(&self, key: &str, ok: bool, rule: &str) -> Result<()> {
        if ok {
            return Ok(());
        }
        Err(self.error(key, format!("`{key}` is out of range")).hint(format!("it must be {rule}")))
    }

    fn require_share(&self, key: &str, value: f64) -> Result<()> {
        self.require(key, (0.0..1.0).contains(&value), "at least 0 and less than 1")
    }

    /// Refuses `key` if the user gave it although nothing would read it.
    pub fn refuse_unused(&self, key: &str, unused: bool, because: &str) -> Result<()> {
        if unused && self.gives(key) {
            return Err(self.error(key, format!("`{key}` has no effect {because}")).hint("remove it"));
        }
        Ok(())
    }

    /// As [`Config::refuse_unused`], for a key with a default, which then stays out of the run's config.
    pub fn retire(&mut self, key: &'static str, unused: bool, because: &str) -> Result<()> {
        assert!(RETIRABLE.contains(&key));
        self.retired.extend(unused.then_some(key));
        self.refuse_unused(key, unused, because)
    }

    fn validate_task(&self) -> Result<()> {
        let task = &self.task;
        if !self.gives("task.kind") {
            return Err(self
                .error("task", "`task.kind` is missing")
                .hint("under [task], set `kind` to \"link\", \"node\", \"graph\" or \"edge\""));
        }
        for (key, kinds) in TASK_KEYS {
            self.refuse_unused(key, !kinds.contains(&task.kind), &format!("in a {} task", task.kind))?;
        }
        self.require_share("task.valid", task.valid)?;
        self.require_share("task.test", task.test)?;
        let key = if self.gives("task.test") { "task.test" } else { "task.valid" };
        self.require(
            key,
            task.valid + task.test < 1.0,
            "such that `valid` and `test` add up to less than 1",
        )?;
        let affordable = !matches!(task.negatives, Count::Some(count) if count > MAX_NEGATIVES);
        self.require("task.negatives", affordable, &format!("at most {MAX_NEGATIVES}, or \"all\""))?;
        self.require("task.penalty", (0.0..=1e3).contains(&task.penalty), "from 0 to 1000")?;
        self.require("task.snapshots", (1..=4096).contains(&task.snapshots), "from 1 to 4096")?;
        self.require("task.folds", task.folds.is_none_or(|n| (2..=1000).contains(&n)), "from 2 to 1000")?;
        let fold_exists = task.fold.is_none_or(|fold| (1..=task.folds.unwrap_or(0)).contains(&fold));
        self.require("task.fold", fold_exists, "from 1 to `task.folds`")?;
        self.refuse_unused(
            "task.test",
            task.folds.is_some(),
            "with `folds`, as each fold is the test split once",
        )
    }

    fn validate_model(&self) -> Result<()> {
        let model = &self.model;
        self.require("model.layers", model.layers <= MAX_LAYERS, &format!("at most {MAX_LAYERS}"))?;
        self.require(
            "model.hidden",
            (1..=MAX_HIDDEN).contains(&model.hidden),
            &format!("from 1 to {MAX_HIDDEN}"),
        )?;
        self.require("model.heads", (1..=MAX_HIDDEN).contains(&model.heads), "from 1 to `model.hidden`")?;
        self.require("model.path_hops", (1..=32).contains(&model.path_hops), "from 1 to 32")?;
        self.require("model.path_width", (1..=1024).contains(&model.path_width), "from 1 to 1024")?;
        self.require("model.path_budget", (1..=1_000_000).contains(&model.path_budget), "from 1 to 1000000")?;
        self.require(
            "model.path_weight",
            model.path_weight.is_none_or(|x| x > 0.0 && x <= 1e3),
            "above 0 and at most 1000",
        )?;
        self.require_share("model.dropout", model.dropout)?;
        self.require_share("model.input_dropout", model.input_dropout)?;
        self.require_share("model.output_dropout", model.output_dropout)?;
        self.require_share("model.attention_dropout", model.attention_dropout)?;
        self.require_share("model.edge_dropout", model.edge_dropout)?;
        self.require_share("model.input_share", model.input_share)?;
        self.require(
            "model.identity",
            model.identity.is_none_or(|x| (0.0..=100.0).contains(&x)),
            "from 0 to 100",
        )?;

        let (hidden, heads) = (model.hidden, model.heads);
        if self.gives("model.heads")
            && self.gives("model.hidden")
            && model.layer.attends()
            && hidden % heads != 0
        {
            let divides = |n: &usize| hidden % n == 0;
            let near = [(1..heads).rev().find(divides), (heads..=hidden).find(divides)];
            let near: Vec<_> = near.iter().flatten().map(usize::to_string).collect();
            return Err(self
                .error(
                    "model.heads",
                    format!("`model.heads` ({heads}) does not divide `model.hidden` ({hidden})"),
                )
                .hint(format!(
                    "set `heads` to {}, or `hidden` to {}",
                    near.join(" or "),
                    hidden.next_multiple_of(heads)
                )));
        }
        Ok(())
    }

    fn validate_train(&self) -> Result<()> {
        let train = &self.train;
        self.require("train.lr", train.lr > 0.0 && train.lr.is_finite(), "a positive number")?;
        for (key, x) in [
            ("train.weight_decay", train.weight_decay),
            ("train.l2", train.l2),
            ("train.lr_decay", train.lr_decay),
        ] {
            self.require(key, x >= 0.0 && x.is_finite(), "0 or more")?;
        }
        self.require("train.path_batch", train.path_batch > 0, "1 or more")?;
        self.require("train.epochs", train.epochs != Some(0), "1 or more")?;
        self.require("train.max_steps", train.max_steps != Some(0), "1 or more")?;
        self.require("train.patience", train.patience > 0, "1 or more")?;
        let sound = train.fanout.iter().all(|n| matches!(n, -1 | 1..=0x7fff_ffff));
        self.require("train.fanout", sound, "a list of positive numbers, with -1 for all neighbours")?;
        let drops_layers =
            self.gives("train.fanout") && train.fanout.is_empty() && !self.gives("model.layers");
        self.require("train.fanout", !drops_layers, "a list with a number per layer")?;
        let (hops, layers) = (train.fanout.len(), self.model.layers);
        if self.gives("train.fanout") && self.gives("model.layers") && hops != layers {
            return Err(self
                .error(
                    "train.fanout",
                    format!("`train.fanout` is a list of {hops}, but `model.layers` is {layers}"),
                )
                .hint("give one number per layer, nearest hop first"));
        }
        Ok(())
    }
}
