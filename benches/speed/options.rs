//! The job of the `options` example. Both sides format their warnings into a buffer, inside the timing.

#[path = "../../examples/options/model.rs"]
mod model;
#[path = "../../examples/options/native.rs"]
mod native;

use std::error::Error;

use overdub::{Schedule, broadcast};

use crate::book::Book;
use crate::{Contender, race, widths};

pub fn run(export: Option<&String>) -> Result<(), Box<dyn Error>> {
    let book = &Book::made_up(1_000_000);
    let (mut expected, mut expected_warnings) = (vec![0.0; book.len()], Vec::new());
    native::price(book, &mut expected, &mut expected_warnings);
    if let Some(path) = export {
        let is_call: Vec<f64> = book.is_call.iter().map(|&is_call| f64::from(is_call)).collect();
        let columns = [&book.spot, &book.strike, &book.rate, &book.volatility, &book.years, &is_call, &expected];
        std::fs::write(path, columns.into_iter().flatten().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())?;
    }

    let (mut prices, mut warnings) = (expected.clone(), Vec::new());
    let rustc = move || {
        warnings.clear();
        native::price(book, &mut prices, &mut warnings);
    };
    let mut contenders: Vec<Contender<'_>> = vec![("rustc".into(), Box::new(rustc))];
    for vectors in widths() {
        let columns = (&book.spot, &book.strike, &book.rate, &book.volatility, &book.years, &book.is_call);
        let job =
            broadcast(model::black_scholes, columns).schedule(Schedule::new().vectors(vectors).threads(1)).slice_io();
        let ((mut prices, io), mut warnings) = (job.eval()?, Vec::new());
        io.write_to(&mut warnings)?;
        assert!(
            prices.iter().zip(&expected).all(|(price, expected)| (price - expected).abs() < 1e-12)
                && warnings == expected_warnings
        );
        let overdub = move || {
            warnings.clear();
            job.eval_into(&mut prices).and_then(|io| io.write_to(&mut warnings)).expect("it ran before");
        };
        contenders.push((vectors.to_string(), Box::new(overdub)));
    }
    race("options", book.len(), contenders);
    Ok(())
}
