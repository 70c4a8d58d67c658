//! The `cuda` back end, on the emulator.

mod devices;
#[path = "../../emulator/mod.rs"]
mod emulator;
mod operations;
mod training;

use std::fmt::Write;

use gnn::random::Key;

use crate::harness::{Outcome, Project};

const TABLES: &str = r#"
[nodes.user]
file = "users.csv"
features = { age = "number", words = "tokens" }

[nodes.item]

[edges.rates]
file = "rates.csv"
from = "user"
to = "item"
features = { price = "number" }

[edges.follows]
file = "follows.csv"
from = "user"
to = "user"
"#;

const GRAPHS: &str = r#"
[nodes.user]
file = "users.csv"
graph = "club"
features = { age = "number", words = "tokens" }

[edges.follows]
file = "follows.csv"
from = "user"
to = "user"
undirected = true

[graphs]
file = "clubs.csv"
"#;

const TRAINING: &str = r#"
[model]
hidden = 16
dropout = 0.2

[train]
max_steps = 6
batch_size = 16
lr = 0.02
"#;

/// Users in clubs of four who rate the items of their own taste, with a config for each kind of task.
fn shop() -> Project {
    let draw = |name, item, bound| Key::new(1).named(name).below(item, bound);
    let [mut users, mut rates, mut follows, mut clubs] =
        ["id,age,words,club,label", "src,dst,price,stars", "src,dst", "id,label"]
            .map(|header| format!("{header}\n"));
    for user in 0..120 {
        let (club, taste) = (user / 4, user / 4 % 2);
        let (age, word) = (20 + 10 * taste + draw("age", user, 15), draw("word", user, 9));
        writeln!(users, "u{user},{age},w{word} t{},c{club},{taste}", taste + draw("noise", user, 2)).unwrap();
        writeln!(follows, "u{user},u{}", 4 * club + (user + 1) % 4).unwrap();
        for turn in 0..2 {
            let (item, price) =
                (10 * taste + 5 * turn + draw("item", 2 * user + turn, 5), draw("price", 2 * user + turn, 9));
            writeln!(rates, "u{user},i{item},{price},{}.5", taste + turn).unwrap();
        }
    }
    (0..30).for_each(|club| writeln!(clubs, "c{club},{}", club % 2).unwrap());
    let project = Project::new();
    project
        .write("users.csv", users)
        .write("rates.csv", rates)
        .write("follows.csv", follows)
        .write("clubs.csv", clubs);
    for (kind, tables, task) in [
        ("link", TABLES, "target = 'rates'\nnegatives = 3"),
        ("node", TABLES, "target = 'user'\nlabel = 'label'"),
        ("edge", TABLES, "target = 'rates'\nlabel = 'stars'\nobjective = 'regress'"),
        ("graph", GRAPHS, "label = 'label'"),
    ] {
        project
            .write(&format!("{kind}.toml"), format!("{tables}\n[task]\nkind = '{kind}'\n{task}\n{TRAINING}"));
    }
    project
}

/// Runs `gnn` with these cards, and with further settings of the emulator.
pub fn on(project: &Project, cards: &str, settings: &[(&str, &str)], line: &str) -> Outcome {
    Outcome::of(emulator::plug(&mut project.command(line), cards).envs(settings.iter().copied()))
}
