//! The part of a config that names the user's tables. docs/data.md says what each key does.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Names;

/// Declares tables that take the keys of [`Format`] after their own.
/// serde cannot flatten a struct and still refuse unknown keys.
macro_rules! tables {
    ($format:tt $($(#[$doc:meta])* $name:ident $own:tt)*) => {
        tables!(@declare /** How a table's text is to be read. Most files need none of it. */ Format {} $format);
        $(tables!(@declare $(#[$doc])* $name $own $format);)*
    };
    (@declare $(#[$doc:meta])* $name:ident { $($own:tt)* } { $($(#[$note:meta])* $key:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($own)* $($(#[$note])* pub $key: Option<$type>,)* }

        impl $name {
            pub fn format(&self) -> Format {
                Format { $($key: self.$key.clone(),)* }
            }
        }
    };
}

tables! {
    {
        /// The column names of a file without a header.
        columns: Vec<String>,
        encoding: String,
        delimiter: char,
        /// Lines to pass over before anything is read.
        skip: usize,
        /// `false`: a double quote is a character like any other.
        quotes: bool,
        /// Whether every line that starts with `#` or `%` is a comment, or none is.
        comments: bool,
        decimal: Decimal,
        date_format: String,
        /// The spellings of a missing value, in place of the usual ones.
        missing: Vec<String>,
    }

    /// `[nodes.TYPE]`. Without a file, the nodes are the ids that the edges name.
    NodeTable {
        pub file: Option<Files>,
        pub id: Option<String>,
        #[serde(skip_serializing_if = "IndexMap::is_empty")]
        pub features: IndexMap<String, Feature>,
        pub time: Option<String>,
        pub matrix: Option<PathBuf>,
        pub graph: Option<String>,
        #[serde(rename = "where")]
        pub filter: Option<String>,
    }

    /// `[edges.NAME]`: one relation, or a file of many.
    EdgeTable {
        pub file: Option<Files>,
        pub from: Option<Names>,
        pub to: Option<Names>,
        pub src: Option<String>,
        pub dst: Option<String>,
        pub relation: Option<String>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub undirected: bool,
        #[serde(skip_serializing_if = "IndexMap::is_empty")]
        pub features: IndexMap<String, Feature>,
        pub time: Option<String>,
        /// For node ids that start again in each graph.
        pub graph: Option<String>,
        #[serde(rename = "where")]
        pub filter: Option<String>,
    }

    /// `[graphs]`.
    GraphTable {
        pub file: Option<Files>,
        pub id: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// The files of one table. Each path may be a glob or a folder.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a path, a list of paths, or { train = …, valid = …, test = … }")]
pub enum Files {
    One(PathBuf),
    Many(Vec<PathBuf>),
    Splits { train: PathBuf, valid: Option<PathBuf>, test: Option<PathBuf> },
}

impl Files {
    fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::One(path) => vec![path],
            Self::Many(paths) => paths.iter_mut().collect(),
            Self::Splits { train, valid, test } => [train].into_iter().chain(valid).chain(test).collect(),
        }
    }
}

/// A feature's kind, written alone or as a table with options.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Feature {
    pub kind: FeatureKind,
    pub separator: Option<String>,
    pub normalize: Option<Normalize>,
    /// Keeps only this many of the commonest values.
    pub vocabulary: Option<usize>,
    /// Takes `sign(x) ln(1 + |x|)` before standardising.
    pub log: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FeatureKind {
    Number,
    Date,
    Category,
    Tokens,
    Sparse,
    Text,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Normalize {
    L1,
    L2,
    None,
}

impl From<FeatureKind> for Feature {
    fn from(kind: FeatureKind) -> Self {
        Self { kind, separator: None, normalize: None, vocabulary: None, log: None }
    }
}

impl Serialize for Feature {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if *self == self.kind.into() {
            self.kind.serialize(serializer)
        } else {
            Self::serialize(self, serializer)
        }
    }
}

// By hand, because an untagged enum would lose the name of a misspelt kind or option.
impl<'de> Deserialize<'de> for Feature {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct KindOrTable;

        impl<'de> Visitor<'de> for KindOrTable {
            type Value = Feature;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a kind such as \"number\", or { kind = …, … }")
            }

            fn visit_str<E: serde::de::Error>(self, kind: &str) -> Result<Feature, E> {
                FeatureKind::deserialize(kind.into_deserializer()).map(Feature::from)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Feature, A::Error> {
                Feature::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(KindOrTable)
    }
}

/// `[data]`: another tool's layout, read in place.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub layout: LayoutKind,
    pub path: PathBuf,
    /// Which of the layout's splits to use, or `"none"`.
    pub split: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LayoutKind {
    Ogb,
    Dgl,
    Tu,
    Neo4j,
}

impl super::Config {
    /// Every path in the config, so that they can be moved to another base folder.
    pub fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        let nodes = self
            .nodes
            .values_mut()
            .flat_map(|t| t.file.iter_mut().flat_map(Files::paths_mut).chain(&mut t.matrix));
        let edges = self.edges.values_mut().flat_map(|t| &mut t.file);
        let files = edges.chain(self.graphs.iter_mut().flat_map(|t| &mut t.file)).flat_map(Files::paths_mut);
        nodes.chain(files).chain(&mut self.from).chain(self.data.iter_mut().map(|d| &mut d.path)).collect()
    }
}
