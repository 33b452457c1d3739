//! A kernel's numbers as its parameters, and the arithmetic from a flat index to addresses.

use std::cell::RefCell;
use std::collections::HashMap;

use overdub_ir::{Expr, Scalar, Type};
use overdub_ptx::Threads;

use super::Word;
use crate::Affine;
use crate::nest::Var;

/// What makes two parameters one. Equal numbers alone don't, or the code would change with every coincidence.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Start(usize, i64),
    Step(Vec<(Var, i64)>, Var),
    Own(&'static str, usize),
}

pub struct Params<'a> {
    pub threads: Threads<'a>,
    words: RefCell<Vec<Word>>,
    known: RefCell<HashMap<Key, usize>>,
}

impl<'a> Params<'a> {
    pub fn new(threads: Threads<'a>) -> Self {
        Params { threads, words: RefCell::default(), known: RefCell::default() }
    }

    pub fn into_words(self) -> Vec<Word> {
        self.words.into_inner()
    }

    pub fn get(&self, key: Key, word: Word, ty: Scalar) -> Expr<'a> {
        let words = &mut *self.words.borrow_mut();
        let place = *self.known.borrow_mut().entry(key).or_insert_with(|| {
            words.push(word);
            words.len() - 1
        });
        self.threads.param_at(place, Type::from(ty))
    }

    pub fn number(&self, kind: &'static str, id: usize, number: u64) -> Expr<'a> {
        self.get(Key::Own(kind, id), Word::Number(number), Scalar::U64)
    }

    /// What the coefficient of `var` is as a parameter. One is left in the code, where it makes neighbours a fixed way apart.
    pub fn step(&self, affine: &Affine, var: Var) -> Expr<'a> {
        match affine.coefficient(var) {
            step @ -1..=1 => self.threads.ir.emit_literal(step as u64),
            step => self.get(Key::Step(affine.terms().to_vec(), var), Word::Number(step as u64), Scalar::U64),
        }
    }

    /// `affine` without its constant.
    pub fn linear(&self, affine: &Affine, counter: impl Fn(Var) -> Expr<'a>) -> Expr<'a> {
        let terms = affine.variables().map(|var| counter(var) * self.step(affine, var));
        terms.reduce(|sum, term| sum + term).unwrap_or_else(|| self.threads.ir.emit_literal(0_u64))
    }

    /// The address of the element that is `index` past the constant of `affine`.
    pub fn address(&self, buffer: usize, ty: Scalar, affine: &Affine, index: Expr<'a>) -> Expr<'a> {
        let word = Word::Address(buffer, (affine.constant as u64).wrapping_mul(ty.bytes().into()));
        index * i128::from(ty.bytes()) + self.get(Key::Start(buffer, affine.constant), word, Scalar::U64)
    }

    /// The quotient and the remainder of a `flat` index that is below `total` by `divisor`, which is `known` if it is fixed.
    pub fn divide(&self, id: usize, flat: Expr<'a>, total: u64, divisor: Expr<'a>, known: Option<u64>) -> [Expr<'a>; 2] {
        let quotient = match known {
            // The reciprocal is rounded up by under 2^-64, so its error stays under one part in `known`.
            Some(known @ 2..) if total.checked_mul(known).is_some() => {
                flat.mul_high(self.number("reciprocal", id, u64::MAX / known + 1))
            }
            Some(1) => flat,
            _ => self.threads.divide(flat, divisor),
        };
        [quotient, flat - quotient * divisor]
    }
}
