//! What was logged while a value was worked out, so that a start from the cache can say the same.

use std::sync::Mutex;

use tracing::Level;

use super::stored;

#[derive(Clone, Debug)]
pub struct Note {
    pub is_warning: bool,
    text: String,
}

stored!(Note { is_warning, text });

/// One for the process, as any thread may log.
static HEARD: Mutex<Option<Vec<Note>>> = Mutex::new(None);

/// The log calls this with each of its lines.
pub fn hear(level: Level, text: &str) {
    if let Some(notes) = HEARD.lock().expect("no holder panics").as_mut().filter(|_| level <= Level::INFO) {
        notes.push(Note { is_warning: level <= Level::WARN, text: text.into() });
    }
}

pub fn during<T>(work: impl FnOnce() -> T) -> (T, Vec<Note>) {
    *HEARD.lock().expect("no holder panics") = Some(Vec::new());
    (work(), HEARD.lock().expect("no holder panics").take().unwrap_or_default())
}

impl Note {
    pub fn repeat(&self) {
        match self.is_warning {
            true => tracing::warn!("{}", self.text),
            false => tracing::info!("{}", self.text),
        }
    }
}
