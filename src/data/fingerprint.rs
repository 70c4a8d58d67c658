//! Hashes of what each table came to hold. How its files were saved makes no difference.

use bytemuck::{Pod, cast_slice};
use indexmap::IndexMap;
use xxhash_rust::xxh3::Xxh3;

use super::{Dataset, Labels, Marks, Matrix};

#[derive(Default)]
struct Print(Xxh3);

impl Print {
    fn slice<T: Pod>(&mut self, values: &[T]) {
        self.0.update(&(values.len() as u64).to_le_bytes());
        self.0.update(cast_slice(values));
    }

    fn matrix(&mut self, matrix: Option<&Matrix>) {
        self.slice(matrix.map(Matrix::hash).as_slice());
    }

    fn marks(&mut self, marks: &Marks) {
        self.slice(marks.time.as_deref().unwrap_or_default());
        let splits = marks.split.iter().flatten().map(|split| split.map_or(u8::MAX, |split| split as u8));
        self.slice(&splits.collect::<Vec<_>>());
        match &marks.labels {
            Some(Labels::Classes(classes)) => {
                self.slice(&classes.iter().map(|c| c.unwrap_or(u32::MAX)).collect::<Vec<_>>())
            }
            Some(Labels::Values(values)) => self.matrix(Some(values)),
            None => {}
        }
    }
}

pub fn all(data: &Dataset) -> IndexMap<String, String> {
    let mut prints = IndexMap::<String, Print>::new();
    for nodes in &data.nodes {
        let print = prints.entry(format!("nodes.{}", nodes.name)).or_default();
        nodes.ids.texts().hash(&mut print.0);
        print.matrix(nodes.features.dense.as_ref());
        if let Some(sparse) = &nodes.features.sparse {
            print.slice(&sparse.offsets);
            print.slice(&sparse.columns);
            print.slice(&sparse.values);
        }
        print.slice(nodes.graph.as_deref().unwrap_or_default());
        print.marks(&nodes.marks);
    }
    for (relation, schema) in data.relations.iter().zip(data.schema.relations.values()) {
        let print = prints.entry(format!("edges.{}", schema.table)).or_default();
        print.slice(relation.name.as_bytes());
        print.slice(&relation.src);
        print.slice(&relation.dst);
        print.slice(&relation.rejected.iter().map(|&pair| pair.into()).collect::<Vec<[u32; 2]>>());
        print.matrix(relation.features.as_ref());
        print.marks(&relation.marks);
    }
    if let Some(graphs) = &data.graphs {
        let print = prints.entry("graphs".into()).or_default();
        graphs.ids.texts().hash(&mut print.0);
        print.marks(&graphs.marks);
    }
    prints.into_iter().map(|(key, print)| (key, format!("{:016x}", print.0.digest()))).collect()
}
