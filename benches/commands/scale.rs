//! The largest cases: one fixed shape, with its features in a mapped matrix, at two sizes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use gnn::random::Key;

use crate::case::{table, unit};

/// Each is named by its number of nodes. There are ten times as many edges.
pub const SIZES: [(&str, u32); 2] = [("1m", 1_000_000), ("10m", 10_000_000)];
pub const TASKS: [&str; 2] = ["node", "link"];
pub const COLUMNS: [&str; 6] = ["cold", "store", "warm", "step", "resume", "eval"];
const FEATURES: u32 = 128;
const CLASSES: u32 = 40;

/// Heavy-tailed degrees. A node's features hint at its class, which most of its neighbours share.
pub fn write_tables(folder: &Path, nodes: u32) -> io::Result<()> {
    let key = Key::new(0);
    table(&folder.join("nodes.csv"), "id,label", nodes, &|node| format!("{node},{}", node % CLASSES))?;

    let mut matrix = BufWriter::with_capacity(1 << 20, File::create(folder.join("features.npy"))?);
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({nodes}, {FEATURES})}}");
    matrix.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(matrix, "{header:117}")?;
    for node in 0..nodes {
        let [own, shared] = [key.with(node.into()), key.named("classes").with((node % CLASSES).into())];
        let row: [_; FEATURES as usize] =
            std::array::from_fn(|at| (own.signed(at as u64) + 0.2 * shared.signed(at as u64)).to_le_bytes());
        matrix.write_all(row.as_flattened())?;
    }
    matrix.flush()?;

    let key = key.named("edges");
    table(&folder.join("edges.csv"), "src,dst", 10 * nodes, &|edge| {
        let key = key.with(edge.into());
        // A large prime scatters the hubs among the ids.
        let rank = (unit(key).powi(3) * f64::from(nodes)) as u64;
        let (src, dst) = (key.below(1, nodes), (rank * 2_654_435_761 % u64::from(nodes)) as u32);
        format!("{src},{}", if key.below(2, 5) < 3 { dst - dst % CLASSES + src % CLASSES } else { dst })
    })
}

pub fn config(task: &str, nodes: u32) -> String {
    // Each held-out link is ranked against every node, so a thousand are held out.
    let share = 100.0 / f64::from(nodes);
    let (hidden, own) = match task {
        "node" => (128, "label = 'label'".into()),
        _ => (
            64,
            format!("decoder = 'distmult', loss = 'bce', negatives = 5, valid = {share}, test = {share}"),
        ),
    };
    format!(
        "nodes.item = {{ file = 'nodes.csv', matrix = 'features.npy' }}
         edges.link = {{ file = 'edges.csv', undirected = true }}
         task = {{ kind = '{task}', {own} }}
         model = {{ layer = 'gat', layers = 2, hidden = {hidden}, heads = 4 }}
         train = {{ batch_size = 1024, fanout = [10, 15], max_steps = 1, evaluate = false }}"
    )
}
