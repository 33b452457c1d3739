//! Evaluates index notation that is given at run time, on arrays in JSON.
//!
//! `einsum 'c[i,j] := a[i,k] * b[k,j]' 'a=[[1,2],[3,4]]' 'b=[[5,6],[7,8]]'` prints `[[19,22],[43,50]]`.

use std::error::Error;
use std::fmt::Debug;
use std::io::{self, Write};
use std::process::ExitCode;

use overdub::Array;
use overdub::array::{Bindings, Notation};
use overdub::ir::{Literal, Primitive, Scalar};
use tinyjson::JsonValue;

const USAGE: &str = "usage: einsum 'EXPR' name=JSON...
EXPR is index notation, such as 'c[i,j] := a[i,k] * b[k,j]' or 'm[i] := max(a[i,j] * j), j in 0..3'.
Each JSON is a number, a bool, or nested lists of either. Numbers are f64, and whole ones can be indices.";

/// The JSON parser recurses, and no array has more axes than this.
const MOST_AXES: usize = 32;

const MOST_PRINTED: f64 = 5e7;

type Outcome<T> = Result<T, Box<dyn Error>>;

enum Value {
    Numbers(Array<f64>),
    Bools(Array<bool>),
}

fn main() -> ExitCode {
    let arguments: Option<Vec<String>> =
        std::env::args_os().skip(1).map(|argument| argument.into_string().ok()).collect();
    let outcome = match arguments.as_deref().and_then(<[String]>::split_first) {
        Some((flag, [])) if flag == "-h" || flag == "--help" => Ok(USAGE.into()),
        Some((text, arrays)) if let Some(arrays) = arrays.iter().map(|array| array.split_once('=')).collect() => {
            run(text, arrays)
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    // Whoever closed the pipe has all that they want.
    let print = |json| {
        writeln!(io::stdout(), "{json}")
            .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error.into()) })
    };
    outcome.and_then(print).map_or_else(
        |error| {
            eprintln!("error: {}", describe(&*error));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// An error that is not in the text points at this file, which is of no use to the reader.
fn describe(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<overdub::Error>().filter(|error| error.kind() != overdub::ErrorKind::Parse) {
        Some(error) => {
            format!("{}{}", error.message(), error.help().map_or(String::new(), |help| format!("\nhelp: {help}")))
        }
        None => error.to_string(),
    }
}

fn run(text: &str, arguments: Vec<(&str, &str)>) -> Outcome<String> {
    let notation: Notation = text.parse()?;
    let read = |(name, json): (&str, &str)| {
        Ok((name.trim().to_owned(), value(json).map_err(|cause| format!("`{name}`: {cause}"))?))
    };
    let mut values: Vec<(String, Value)> = arguments.into_iter().map(read).collect::<Outcome<_>>()?;
    let place = |name| {
        values.iter().position(|value| value.0 == name).ok_or(format!("`{name}` is written into, so it must be given"))
    };
    let target = notation.target().map(place).transpose()?.map(|place| values.remove(place).1);
    let mut bindings = notation.bind();
    for (name, value) in &values {
        bindings = match value {
            Value::Numbers(size) if notation.sizes().any(|own| own == name) => {
                let whole = size
                    .first()
                    .filter(|number| size.shape().is_empty() && number.fract() == 0.0 && number.abs() < 1e18);
                bindings
                    .size(name, *whole.ok_or(format!("`{name}` must be a whole number of at most 18 digits"))? as i64)
            }
            Value::Numbers(numbers) => bindings.array(name, numbers),
            Value::Bools(bools) => bindings.array(name, bools),
        };
    }
    match target {
        Some(Value::Numbers(target)) => assign(bindings, target),
        Some(Value::Bools(target)) => assign(bindings, target),
        None => {
            let ty = bindings.element_type()?.unwrap_or(Scalar::F64);
            macro_rules! define {
                ($($rust:ty)*) => { $(if ty == <$rust>::TYPE { return json(&bindings.lazy::<$rust>()?.eval()?); })* };
            }
            define!(f64 f32 bool u64 i64 u32 i32 u16 i16 u8 i8);
            Err(format!("a `{ty}` has no JSON form").into())
        }
    }
}

fn assign<T: Primitive + Debug>(bindings: Bindings<'_>, mut target: Array<T>) -> Outcome<String> {
    bindings.assign(&mut target)?.eval()?;
    json(&target)
}

fn value(text: &str) -> Outcome<Value> {
    let step = |depth: &mut usize, next| {
        *depth = (*depth + usize::from(matches!(next, '[' | '{'))).saturating_sub(matches!(next, ']' | '}').into());
        Some(*depth)
    };
    if text.contains('"') || text.chars().scan(0, step).any(|depth| depth > MOST_AXES) {
        return Err(format!("it must hold only numbers or bools, in lists that nest at most {MOST_AXES} deep").into());
    }
    let whole: JsonValue = text.parse()?;
    let (mut level, mut shape) = (vec![&whole], Vec::new());
    while let Some(JsonValue::Array(first)) = level.first() {
        let lists: Option<Vec<&Vec<JsonValue>>> =
            level.iter().map(|item| item.get().filter(|list: &&Vec<_>| list.len() == first.len())).collect();
        level = lists
            .ok_or(format!("the lists along axis {} differ in length", shape.len()))?
            .into_iter()
            .flatten()
            .collect();
        shape.push(first.len());
    }
    if let Some(numbers) =
        level.iter().map(|item| item.get::<f64>().copied().filter(|number| number.is_finite())).collect()
    {
        return Ok(Value::Numbers(Array::from_vec(shape, numbers)?));
    }
    let bools = level.iter().map(|item| item.get::<bool>().copied()).collect::<Option<_>>();
    Ok(Value::Bools(Array::from_vec(shape, bools.ok_or("its elements must be all finite numbers or all bools")?)?))
}

fn json<T: Primitive + Debug>(array: &Array<T>) -> Outcome<String> {
    if array.shape().iter().take_while(|&&len| len > 0).map(|&len| len as f64).product::<f64>() > MOST_PRINTED {
        return Err(format!("a result of shape {:?} is too large to print", array.shape()).into());
    }
    let is_finite = |item: T| Literal::from(item).as_float().is_none_or(f64::is_finite);
    if !array.iter().copied().all(is_finite) {
        eprintln!("warning: JSON has no infinity or NaN, so those are written as null");
    }
    let spell =
        |&item: &T| if is_finite(item) { format!("{item:?}").trim_end_matches(".0").to_owned() } else { "null".into() };
    let mut items: Vec<String> = array.iter().map(spell).collect();
    for (axis, &len) in array.shape().iter().enumerate().rev() {
        let lists = 0..array.shape()[..axis].iter().product();
        items = lists.map(|list: usize| format!("[{}]", items[list * len..][..len].join(","))).collect();
    }
    Ok(items.concat())
}
