//! Evaluates, differentiates or compiles a formula that is typed at run time.
//!
//! `formula 'x^2 * sin(y)' x=3 y=0 --grad` prints `0`, `0` and `9`. `formula 'x^2 * sin(y)' --emit asm` prints machine code.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use overdub::expression::{Expression, Language};

const USAGE: &str = "usage: formula 'EXPR' name=VALUE... [--grad]
       formula 'EXPR' --emit ir|asm|ptx|stablehlo
The first prints the value, and with --grad the derivative by each name, in the order given.
The second prints the code of the formula mapped over f64 arrays, one for each variable in order of first appearance.";

const FORMS: [&str; 4] = ["ir", "asm", "ptx", "stablehlo"];
/// StableHLO needs to know how long the arrays are.
const LENGTH: usize = 1024;

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let Some(outcome) = run(arguments.iter().map(String::as_str).collect()) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    match outcome.map(|text| writeln!(io::stdout(), "{}", text.trim_end())) {
        Err(error) => eprintln!("error: {error}"),
        // Whoever closed the pipe has all that they want.
        Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => eprintln!("error: {error}"),
        Ok(_) => return ExitCode::SUCCESS,
    }
    ExitCode::FAILURE
}

/// `None` for wrong usage.
fn run(mut words: Vec<&str>) -> Option<Outcome<String>> {
    let wants_gradient = words.extract_if(.., |word| *word == "--grad").count() > 0;
    match (&words[..], wants_gradient) {
        (["-h" | "--help"] | [.., "--help"], _) => Some(Ok(USAGE.into())),
        ([text, "--emit", form] | ["--emit", form, text], false) => FORMS.contains(form).then(|| emit(text, form)),
        ([text, values @ ..], _) if *text != "--emit" => {
            let values = values.iter().map(|word| word.split_once('=').filter(|_| !word.starts_with("--")));
            Some(evaluate(text, &values.collect::<Option<Vec<_>>>()?, wants_gradient))
        }
        _ => None,
    }
}

fn evaluate(text: &str, values: &[(&str, &str)], wants_gradient: bool) -> Outcome<String> {
    let language = Language::<f64>::with_variables(values.iter().map(|(name, _)| name.trim()))?;
    let expression = language.parse(text).map_err(|error| match text.parse::<Expression>() {
        Ok(_) if error.help().is_some() => error.with_help("give it a value, as in `x=1.5`"),
        _ => error,
    })?;
    let number = |(name, value): &(&str, &str)| {
        value.trim().parse::<f64>().map_err(|_| format!("the value of `{name}` must be a number, not `{value}`"))
    };
    let point = values.iter().map(number).collect::<Result<Vec<f64>, _>>()?;
    let (value, slopes) = match wants_gradient {
        true => expression.value_and_grad(&point)?,
        false => (expression.value(&point)?, Vec::new()),
    };
    let line = |number: f64| format!("{number:?}").trim_end_matches(".0").to_owned() + "\n";
    Ok([value].into_iter().chain(slopes).map(line).collect())
}

fn emit(text: &str, form: &str) -> Outcome<String> {
    let expression: Expression = text.parse()?;
    Ok(match form {
        "ir" => expression.mapped_program()?.to_string(),
        "asm" => expression.mapped_program()?.jit()?.disassembly().to_string(),
        "ptx" => expression.mapped_program()?.ptx()?.to_string(),
        _ => expression.program()?.stablehlo(vec![[LENGTH]; expression.variables().len()])?.to_string(),
    })
}
