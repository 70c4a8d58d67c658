//! Config values that may be written in more than one way.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use toml::Value;

/// One name or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a name or a list of names")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Names {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// A positive number, or `"all"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Count {
    Some(u32),
    All,
}

impl TryFrom<Value> for Count {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::Integer(n @ 1..=0x7fff_ffff) => Ok(Self::Some(n as u32)),
            Value::String(word) if word == "all" => Ok(Self::All),
            other => Err(format!("found {other}, expected a whole number from 1 up, or \"all\"")),
        }
    }
}

impl From<Count> for Value {
    fn from(count: Count) -> Self {
        match count {
            Count::Some(n) => n.into(),
            Count::All => "all".into(),
        }
    }
}

/// Seconds, or `"N steps"`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Interval {
    Seconds(f64),
    Steps(u64),
}

impl TryFrom<Value> for Interval {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let steps = |text: &str| text.trim_end_matches('s').strip_suffix("step")?.trim().parse().ok();
        match &value {
            Value::Integer(n @ 1..) => Some(Self::Seconds(*n as f64)),
            Value::Float(x) if *x > 0.0 => Some(Self::Seconds(*x)),
            Value::String(text) => steps(text).filter(|&n| n > 0).map(Self::Steps),
            _ => None,
        }
        .ok_or_else(|| format!("found {value}, expected a positive number of seconds, or \"N steps\""))
    }
}

impl From<Interval> for Value {
    fn from(interval: Interval) -> Self {
        match interval {
            Interval::Seconds(seconds) => seconds.into(),
            Interval::Steps(n) => format!("{n} steps").into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Device {
    #[default]
    Auto,
    Cpu,
    Cuda(u32),
    Burn,
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "burn" => Some(Self::Burn),
            "cuda" => Some(Self::Cuda(0)),
            _ => text.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| format!("found {text:?}, expected auto, cpu, cuda, cuda:N or burn"))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Burn => f.write_str("burn"),
        }
    }
}

impl TryFrom<String> for Device {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Device> for String {
    fn from(device: Device) -> Self {
        device.to_string()
    }
}
