//! One table's keys to the files and the columns that are read.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{Planner, field, label_reading};
use crate::config::{Feature, FeatureKind, Files, Format, Names, Objective};
use crate::data::filter::Filter;
use crate::data::parser::Reading;
use crate::data::source::{Field, Part, Role, Source};
use crate::data::table::expand;
use crate::data::{Encoder, Split};
use crate::error::{Error, Result, nearest};

impl Planner<'_> {
    pub(super) fn files<'f>(&self, key: &str, files: &'f Option<Files>) -> Result<&'f Files> {
        let missing = || {
            self.config.error(key, format!("[{key}] has no `file`")).hint("set `file` to the table's path")
        };
        files.as_ref().ok_or_else(missing)
    }

    pub(super) fn no_file(&self, key: &str, path: &Path) -> Error {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let there: Vec<_> = expand(folder).iter().map(|file| name(file)).collect();
        let near = nearest(&name(path), there.iter().map(String::as_str), 1);
        let hint = near.first().map_or("paths are relative to the config's folder".into(), |near| {
            format!("did you mean `{near}`?")
        });
        self.config.error(key, format!("there is no file {}", path.display())).hint(hint)
    }

    pub(super) fn source(
        &self,
        key: &str,
        files: &Files,
        format: &Format,
        filter: Option<&str>,
    ) -> Result<Source> {
        let wrong = |inner: &str, cause: &str| {
            self.config.error(&format!("{key}.{inner}"), format!("`{key}.{inner}` {cause}"))
        };
        if format
            .encoding
            .as_ref()
            .is_some_and(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_none())
        {
            return Err(wrong("encoding", "is not a known encoding")
                .hint("use a label such as windows-1252, latin1, shift_jis, gbk, euc-kr or utf-16le"));
        }
        if format
            .delimiter
            .is_some_and(|c| !c.is_ascii() || c.is_ascii_alphanumeric() || "\"\r\n".contains(c))
        {
            return Err(wrong("delimiter", "cannot part cells")
                .hint("use one ASCII mark, such as \",\", \";\", \"\\t\" or \" \""));
        }
        if format.columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(wrong("columns", "is empty").hint("name each column of the file, in order"));
        }
        let paths: Vec<(&PathBuf, _)> = match files {
            Files::One(path) => vec![(path, None)],
            Files::Many(paths) => paths.iter().map(|path| (path, None)).collect(),
            Files::Splits { train, valid, test } => {
                let splits = [
                    (Some(train), Split::Train),
                    (valid.as_ref(), Split::Valid),
                    (test.as_ref(), Split::Test),
                ];
                splits.into_iter().filter_map(|(path, split)| Some((path?, Some(split)))).collect()
            }
        };
        let mut parts: Vec<Part> = Vec::new();
        for (pattern, split) in paths {
            let found = expand(pattern);
            if found.is_empty() {
                return Err(self.no_file(&format!("{key}.file"), pattern));
            }
            if let Some(twice) = found.iter().find(|path| parts.iter().any(|part| part.path == **path)) {
                return Err(
                    wrong("file", &format!("names {} twice", twice.display())).hint("name each file once")
                );
            }
            parts.extend(found.into_iter().map(|path| Part { path, split, format: format.clone() }));
        }
        if parts.is_empty() {
            return Err(wrong("file", "is empty").hint("set it to the table's path"));
        }
        let filter = filter.map(Filter::parse).transpose().map_err(|cause| {
            wrong("where", &format!("cannot be read: {cause}"))
                .hint("write it as \"rating >= 4 and kind == 'film'\"")
        })?;
        Ok(Source { parts, filter, fields: Vec::new() })
    }

    /// A trained model's own features take the place of those in the config.
    pub(super) fn features(
        &self,
        key: &str,
        given: &IndexMap<String, Feature>,
        stored: Option<&[Encoder]>,
    ) -> Result<Vec<Field>> {
        let field = |name: &str, feature: &Feature| {
            field(name, Role::Feature(feature.clone()), Reading::Feature(feature.clone()))
        };
        if let Some(stored) = stored {
            for name in given.keys().filter(|name| stored.iter().all(|encoder| encoder.column != **name)) {
                tracing::warn!("the model was trained without `{key}.features.{name}`, so it is left out");
            }
            return Ok(stored.iter().map(|encoder| field(&encoder.column, &encoder.feature)).collect());
        }
        for (name, feature) in given {
            use FeatureKind::*;
            let options = [
                ("separator", feature.separator.is_some(), &[Tokens, Sparse, Vector][..]),
                ("normalize", feature.normalize.is_some(), &[Tokens, Sparse, Text]),
                ("vocabulary", feature.vocabulary.is_some(), &[Category, Tokens, Sparse, Text]),
                ("log", feature.log.is_some(), &[Number]),
            ];
            let key = format!("{key}.features.{name}");
            if let Some((option, ..)) =
                options.iter().find(|(_, given, kinds)| *given && !kinds.contains(&feature.kind))
            {
                return Err(self
                    .config
                    .error(&key, format!("`{option}` has no effect on this kind of feature"))
                    .hint("remove it"));
            }
            if feature.separator.as_deref() == Some("") || feature.vocabulary == Some(0) {
                return Err(self
                    .config
                    .error(&key, format!("`{key}` has an empty `separator` or `vocabulary`"))
                    .hint("remove it"));
            }
        }
        Ok(given.iter().map(|(name, feature)| field(name, feature)).collect())
    }

    /// Adds the task's label and split columns to one of its tables.
    pub(super) fn mark(&self, source: &mut Source, optional: bool) -> Result<()> {
        let task = &self.config.task;
        let optional = optional || self.stored.is_some();
        let stored = self.stored.and_then(|schema| schema.labels.as_ref());
        let labels = task.label.as_ref().map_or(&[][..], Names::as_slice);
        if labels.len() > 1 && task.objective == Some(Objective::Classify) {
            return Err(self
                .config
                .error("task.label", "`classify` takes one label column")
                .hint("name one, or set `objective` to \"multilabel\" or \"regress\""));
        }
        let reading = label_reading(stored.map(|labels| labels.objective).or(task.objective), labels.len());
        source.fields.extend(
            labels.iter().map(|name| Field { optional, ..field(name, Role::Label, reading.clone()) }),
        );
        if let Some(name) = &task.split {
            if source.parts[0].split.is_some() {
                return Err(self
                    .config
                    .error("task.split", "the split is given twice: by `task.split` and by the table's files")
                    .hint("remove `task.split`"));
            }
            source.fields.push(Field { optional, ..field(name, Role::Split, Reading::Split) });
        }
        Ok(())
    }
}
