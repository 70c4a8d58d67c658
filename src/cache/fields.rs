//! How a value's fields are stored: by Borsh, but for long arrays and for what has its own form already.

/// Gives a struct Borsh's two traits. A field may name one of this file's modules to be stored by, or
/// `skip` to get its default back. Leaving a field out does not compile.
macro_rules! stored {
    ($name:ty { $($field:ident $(: $way:ident)?),* $(,)? }) => {
        impl borsh::BorshSerialize for $name {
            fn serialize<W: std::io::Write>(&self, writer: &mut W) -> std::io::Result<()> {
                $(stored!(@way $($way)?, write)(&self.$field, writer)?;)*
                Ok(())
            }
        }

        impl borsh::BorshDeserialize for $name {
            fn deserialize_reader<R: std::io::Read>(reader: &mut R) -> std::io::Result<Self> {
                Ok(Self { $($field: stored!(@way $($way)?, read)(reader)?),* })
            }
        }
    };
    (@way, write) => { borsh::BorshSerialize::serialize };
    (@way, read) => { borsh::BorshDeserialize::deserialize_reader };
    (@way $way:ident, $function:ident) => { $crate::cache::fields::$way::$function };
}

pub(crate) use stored;

/// An array as it lies in memory, in one call.
pub mod flat {
    use std::io::{Read, Result, Write};

    use borsh::{BorshDeserialize, BorshSerialize};
    use bytemuck::Pod;

    pub fn write<T: Pod>(values: &[T], writer: &mut impl Write) -> Result<()> {
        values.len().serialize(writer)?;
        writer.write_all(bytemuck::cast_slice(values))
    }

    pub fn read<T: Pod>(reader: &mut impl Read) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(usize::deserialize_reader(reader)?);
        reader.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

/// As [`flat`], for an array that may be absent.
pub mod optional {
    use std::io::{Read, Result, Write};

    use borsh::{BorshDeserialize, BorshSerialize};
    use bytemuck::Pod;

    pub fn write<T: Pod>(values: &Option<Vec<T>>, writer: &mut impl Write) -> Result<()> {
        values.is_some().serialize(writer)?;
        values.iter().try_for_each(|values| super::flat::write(values, writer))
    }

    pub fn read<T: Pod>(reader: &mut impl Read) -> Result<Option<Vec<T>>> {
        bool::deserialize_reader(reader)?.then(|| super::flat::read(reader)).transpose()
    }
}

/// As a run's folder has it.
pub mod json {
    use std::io::{Read, Result, Write};

    pub fn write(value: &impl serde::Serialize, writer: &mut impl Write) -> Result<()> {
        super::flat::write(&serde_json::to_vec(value)?, writer)
    }

    pub fn read<T: serde::de::DeserializeOwned>(reader: &mut impl Read) -> Result<T> {
        Ok(serde_json::from_slice(&super::flat::read(reader)?)?)
    }
}

/// Borsh reads into an `Arc` only what can be cloned.
pub mod shared {
    use std::io::{Read, Result, Write};
    use std::sync::Arc;

    pub fn write<T: borsh::BorshSerialize>(value: &Arc<T>, writer: &mut impl Write) -> Result<()> {
        T::serialize(value, writer)
    }

    pub fn read<T: borsh::BorshDeserialize>(reader: &mut impl Read) -> Result<Arc<T>> {
        T::deserialize_reader(reader).map(Arc::new)
    }
}

pub mod skip {
    pub fn write<T, W>(_: &T, _: &mut W) -> std::io::Result<()> {
        Ok(())
    }

    pub fn read<T: Default, R>(_: &mut R) -> std::io::Result<T> {
        Ok(T::default())
    }
}
