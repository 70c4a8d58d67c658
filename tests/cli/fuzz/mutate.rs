//! Damage of the kinds that files suffer, and values of the kinds that readers get wrong.

use std::ops::Range;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::planted::Dice;

const MARKS: [&str; 40] = [
    ",", ";", "\t", " ", "|", "\"", "\"\"", "'", "\n", "\r", "\r\n", "\n\n", "#", "% ", ":", "[", "]", "{",
    "}", "(", ")", ".", "=", "*", "&a ", "- ", "/", "\\", "\0", "\u{1f}", "\u{feff}", "é", "e\u{301}", "İ",
    "\u{a0}", "\u{2028}", "日", "sep=", "+", "T",
];
const WORDS: [&str; 36] = [
    "",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "-0",
    "7",
    "0.5",
    "1,5",
    "0.999999",
    "255",
    "256",
    "2147483647",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "1e38",
    "1e39",
    "-1e308",
    "1e-320",
    "nan",
    "inf",
    "NA",
    "null",
    "true",
    "train",
    "test",
    "all",
    "none",
    "9999-12-31",
    "0000-01-01",
    "2024-02-30T25:61",
    "31/01/2024",
];
const INTEGERS: [u32; 8] = [0, 1, 2, 127, 1 << 16, 0x7f80_0000, i32::MAX as u32, u32::MAX];

impl Dice {
    pub fn index(&mut self, count: usize) -> usize {
        self.below(count.max(1) as u32) as usize
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.index(items.len())]
    }

    /// A stretch between two bytes that `ends` one.
    fn stretch(&mut self, bytes: &[u8], ends: impl Fn(&u8) -> bool) -> Range<usize> {
        let at = self.index(bytes.len());
        let start = bytes[..at].iter().rposition(&ends).map_or(0, |before| before + 1);
        start..bytes[at..].iter().position(&ends).map_or(bytes.len(), |length| at + length)
    }

    /// One to four changes.
    pub fn mutated(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..*self.pick(&[1, 1, 1, 2, 2, 4]) {
            let (place, new) = self.change(&bytes);
            bytes.splice(place, new);
        }
        bytes
    }

    fn change(&mut self, bytes: &[u8]) -> (Range<usize>, Vec<u8>) {
        let ends_word = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"._-".contains(byte);
        let [word, other_word] = [(); 2].map(|()| self.stretch(bytes, ends_word));
        let [line, other_line] = [(); 2].map(|()| self.stretch(bytes, |&byte| byte == b'\n'));
        let at = self.index(bytes.len());
        let from_here = |length: usize| at..bytes.len().min(at + length);
        // A binary file is mostly ruined by a change of length, which leaves the deeper checks untried.
        let is_binary = bytes.contains(&0) && self.below(4) > 0;
        match if is_binary { self.below(3) } else { self.below(14) } {
            0 => (from_here(1), vec![bytes.get(at).unwrap_or(&0) ^ (1 << self.below(8))]),
            1 => (from_here(1), vec![*self.pick(&[0, 1, 2, b'0', b'1', b'9', 0x7f, 0x80, 0xff])]),
            2 => (at & !3..bytes.len().min((at & !3) + 4), self.pick(&INTEGERS).to_le_bytes().into()),
            3 => (at..bytes.len(), Vec::new()),
            4 => (from_here(self.index(12)), Vec::new()),
            5 => (at..at, self.pick(&MARKS).as_bytes().into()),
            6 => (word.end..word.end, self.pick(&MARKS).as_bytes().into()),
            7..=9 => (word, self.pick(&WORDS).as_bytes().into()),
            10 | 11 => (word, bytes[other_word].into()),
            12 => (line, Vec::new()),
            _ => (line.start..line.start, [&bytes[other_line], b"\n"].concat()),
        }
    }

    /// A sound safetensors file, with one array gone, or of another shape, type or value.
    pub fn changed_arrays(&mut self, file: &SafeTensors) -> Vec<u8> {
        let mut arrays: Vec<_> = file
            .iter()
            .map(|(name, view)| (name, view.dtype(), view.shape().to_vec(), view.data().to_vec()))
            .collect();
        arrays.sort_by_key(|array| array.0);
        let at = self.index(arrays.len());
        let (_, dtype, shape, bytes) = &mut arrays[at];
        let (axis, value) = (self.index(shape.len()), 4 * self.index(bytes.len() / 4));
        match self.below(8) {
            0 => shape.reverse(),
            1 => shape.push(1),
            2 => *dtype = *self.pick(&[Dtype::U32, Dtype::F32, Dtype::F64]),
            3 | 4 => {
                shape[axis] =
                    *self.pick(&[0, 1, shape[axis].saturating_sub(1), shape[axis] + 1, 2 * shape[axis]])
            }
            5 | 6 if !bytes.is_empty() => {
                let extremes = [self.below(40), f32::MAX.to_bits(), f32::MIN.to_bits(), u32::MAX];
                bytes[value..][..4].copy_from_slice(&self.pick(&extremes).to_le_bytes());
            }
            _ => drop(arrays.remove(at)),
        }
        for (_, dtype, shape, bytes) in &mut arrays {
            bytes.resize(shape.iter().product::<usize>() * dtype.bitsize() / 8, 0);
        }
        let views = arrays.iter().map(|(name, dtype, shape, bytes)| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        safetensors::serialize(views, None).unwrap()
    }

    /// A change that leaves it JSON, and mostly of the same types.
    pub fn change_json(&mut self, json: &mut Value) {
        let goes_deeper = self.below(6) > 0;
        match json {
            Value::Array(items) if !items.is_empty() => {
                let (at, other) = (self.index(items.len()), self.index(items.len()));
                match self.below(8) {
                    0 => items.clear(),
                    1 => drop(items.remove(at)),
                    2 => items.push(items[at].clone()),
                    3 => items.swap(at, other),
                    _ => self.change_json(&mut items[at]),
                }
            }
            Value::Object(entries) if !entries.is_empty() => {
                let key = entries.keys().nth(self.index(entries.len())).unwrap().clone();
                match self.below(3) {
                    _ if goes_deeper => self.change_json(&mut entries[&key]),
                    0 => drop(entries.shift_remove(&key)),
                    1 => drop(entries.insert(format!("{key}2"), entries[&key].clone())),
                    _ => entries[&key] = self.pick(&[Value::Null, Value::Object(Default::default())]).clone(),
                }
            }
            Value::Bool(flag) => *flag = !*flag,
            Value::String(text) => {
                let names = [
                    "person",
                    "club",
                    "knows",
                    "joins",
                    "regress",
                    "multilabel",
                    "vector",
                    "number",
                    "../x",
                    "",
                ];
                *text = self.pick(&names).to_string();
            }
            _ => *json = self.pick(&WORDS).parse().unwrap_or(Value::from(4)),
        }
    }
}
