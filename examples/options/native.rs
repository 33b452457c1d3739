//! The model without its attributes, with its warnings buffered as overdub's are.

use std::cell::RefCell;
use std::io::Write;

use crate::book::Book;

thread_local! {
    static WARNINGS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

macro_rules! println {
    ($($text:tt)*) => {
        WARNINGS.with_borrow_mut(|buffer| writeln!(buffer, $($text)*).expect("a Vec takes any write"))
    };
}

include!(concat!(env!("OUT_DIR"), "/plain_model.rs"));

/// Prices `book` in a plain loop, and appends the warnings to `warnings`.
pub fn price(book: &Book, prices: &mut [f64], warnings: &mut Vec<u8>) {
    WARNINGS.with_borrow_mut(|buffer| std::mem::swap(buffer, warnings));
    for (i, price) in prices.iter_mut().enumerate() {
        *price = black_scholes(
            book.spot[i],
            book.strike[i],
            book.rate[i],
            book.volatility[i],
            book.years[i],
            book.is_call[i],
        );
    }
    WARNINGS.with_borrow_mut(|buffer| std::mem::swap(buffer, warnings));
}
