//! The Python expressions that RL Zoo passes to `eval`, as far as they are data. They are parsed, and never evaluated.

use serde_json::Value;
use tallow_core::{Error, Result};
use winnow::Parser;
use winnow::ascii::{float, multispace0};
use winnow::combinator::{alt, delimited, fail, opt, separated, separated_pair, terminated};
use winnow::error::EmptyError;
use winnow::token::{take_till, take_while};

const MAX_DEPTH: usize = 16;

type Parsed<T> = winnow::Result<T, EmptyError>;

/// The `value` of `key`, parsed if it is a string. A name such as `nn.ReLU` becomes a string.
pub fn parse(key: &str, value: &Value) -> Result<Value> {
    let Some(text) = value.as_str() else { return Ok(value.clone()) };
    expression(MAX_DEPTH).parse(text).map_err(|_| {
        Error::Setting(format!(
            "`{key}` is never run, so it may hold only literals, names and `dict(...)`, not {value}"
        ))
    })
}

fn expression(depth: usize) -> impl Fn(&mut &str) -> Parsed<Value> {
    move |text| {
        let Some(inner) = depth.checked_sub(1).map(expression) else { return fail(text) };
        let entry = |key: fn(&mut &str) -> Parsed<String>, sign| separated_pair(padded(key), sign, &inner);
        padded(alt((
            listed("dict(", entry(name, '='), ")").map(Value::from_iter),
            listed("{", entry(string, ':'), "}").map(Value::from_iter),
            listed("[", &inner, "]").map(Value::Array),
            listed("(", &inner, ")").map(Value::Array),
            string.map(Value::String),
            name.map(constant),
            float.map(|number: f64| number.into()),
        )))
        .parse_next(text)
    }
}

fn padded<'a, T>(inner: impl Parser<&'a str, T, EmptyError>) -> impl Parser<&'a str, T, EmptyError> {
    delimited(multispace0, inner, multispace0)
}

fn listed<'a, T>(
    open: &'static str,
    item: impl Parser<&'a str, T, EmptyError>,
    close: &'static str,
) -> impl Parser<&'a str, Vec<T>, EmptyError> {
    delimited(open, terminated(separated(0.., item, ','), padded(opt(','))), close)
}

fn name(text: &mut &str) -> Parsed<String> {
    take_while(1.., |letter: char| letter.is_ascii_alphanumeric() || "_.".contains(letter))
        .verify(|name: &str| name.starts_with(|first: char| first.is_ascii_alphabetic()))
        .map(String::from)
        .parse_next(text)
}

fn string(text: &mut &str) -> Parsed<String> {
    let quoted = |quote: char| delimited(quote, take_till(0.., [quote, '\\']), quote);
    alt((quoted('\''), quoted('"'))).map(String::from).parse_next(text)
}

fn constant(name: String) -> Value {
    match name.as_str() {
        "True" => true.into(),
        "False" => false.into(),
        "None" => Value::Null,
        _ => name.into(),
    }
}

/// A value as Python writes it.
pub fn write(value: &Value) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "None".into(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Array(values) => format!("[{}]", joined(values.iter().map(write).collect())),
        Value::Object(fields) => {
            let entry = |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), write(value));
            format!("{{{}}}", joined(fields.iter().map(entry).collect()))
        }
        plain => plain.to_string(),
    }
}
