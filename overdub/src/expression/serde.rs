//! The stored form of an expression: a version, the float type, the variables and the infix text, which is exact.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Expression, Language};
use crate::array::Float;

/// It grows whenever something stored would mean something else.
const VERSION: u32 = 1;
const FIELDS: &[&str] = &["version", "float", "variables", "text"];

/// In JSON: `{"version":1,"float":"f64","variables":["x"],"text":"2 * x"}`.
impl<T: Float> Serialize for Expression<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Expression", FIELDS.len())?;
        fields.serialize_field("version", &VERSION)?;
        fields.serialize_field("float", T::TYPE.name())?;
        fields.serialize_field("variables", self.variables())?;
        fields.serialize_field("text", &self.to_string())?;
        fields.end()
    }
}

/// It knows only the built-in operators. For others, deserialise with a [`Language`] as the seed.
impl<'de, T: Float> Deserialize<'de> for Expression<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Language::new().deserialize(deserializer)
    }
}

/// Reads an expression that may have this language's operators. Its variables are matched by name.
impl<'de, T: Float> DeserializeSeed<'de> for &Language<T> {
    type Value = Expression<T>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Expression<T>, D::Error> {
        let Stored { float, variables, text } = deserializer.deserialize_struct("Expression", FIELDS, StoredVisitor)?;
        if float != T::TYPE.name() {
            return Err(de::Error::custom(format!("the stored expression is of {float:.60}, not {}", T::TYPE)));
        }
        self.parse_stored(&text, &variables).map_err(de::Error::custom)
    }
}

struct Stored {
    float: String,
    variables: Vec<String>,
    text: String,
}

struct StoredVisitor;

fn check_version<E: de::Error>(version: u32) -> Result<(), E> {
    match version {
        VERSION => Ok(()),
        _ => Err(E::custom(format!("this overdub reads version {VERSION} of stored expressions, not {version}"))),
    }
}

fn present<T, E: de::Error>(field: Option<T>, name: &'static str) -> Result<T, E> {
    field.ok_or_else(|| E::missing_field(name))
}

fn set_once<T, E: de::Error>(field: &mut Option<T>, name: &'static str, value: T) -> Result<(), E> {
    field.replace(value).map_or(Ok(()), |_| Err(E::duplicate_field(name)))
}

impl<'de> Visitor<'de> for StoredVisitor {
    type Value = Stored;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored expression")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Stored, A::Error> {
        check_version(present(fields.next_element()?, "version")?)?;
        Ok(Stored {
            float: present(fields.next_element()?, "float")?,
            variables: present(fields.next_element()?, "variables")?,
            text: present(fields.next_element()?, "text")?,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Stored, A::Error> {
        let (mut version, mut float, mut variables, mut text) = (None, None, None, None);
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "version" => set_once(&mut version, "version", check_version(fields.next_value()?)?)?,
                "float" => set_once(&mut float, "float", fields.next_value()?)?,
                "variables" => set_once(&mut variables, "variables", fields.next_value()?)?,
                "text" => set_once(&mut text, "text", fields.next_value()?)?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        present(version, "version")?;
        Ok(Stored {
            float: present(float, "float")?,
            variables: present(variables, "variables")?,
            text: present(text, "text")?,
        })
    }
}
