//! A kernel's numbers as its parameters, and the arithmetic from a flat index to addresses.

use std::cell::RefCell;
use std::collections::HashMap;

use overdub_ir::{Expr, Literal, Scalar, Type};
use overdub_ptx::Threads;

use super::Word;
use crate::Affine;
use crate::nest::Var;

/// What makes two parameters one. Equal numbers alone don't, or the code would change with every coincidence.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Start(usize, i64),
    Step(Vec<(Var, i64)>, Var, Scalar),
    Own(&'static str, usize),
}

pub struct Params<'a> {
    pub threads: Threads<'a>,
    /// The type of counters and offsets: `u64`, or `u32` if all are small.
    pub index: Scalar,
    words: RefCell<Vec<Word>>,
    known: RefCell<HashMap<Key, usize>>,
}

impl<'a> Params<'a> {
    pub fn new(threads: Threads<'a>, index: Scalar) -> Self {
        Params { threads, index, words: RefCell::default(), known: RefCell::default() }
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
        self.get(Key::Own(kind, id), Word::Number(number), self.index)
    }

    /// What the coefficient of `var` is as a parameter. One is left in the code, where it makes neighbours a fixed way apart.
    pub fn step(&self, affine: &Affine, var: Var, ty: Scalar) -> Expr<'a> {
        match affine.coefficient(var) {
            step @ -1..=1 => self.threads.ir.emit_literal(Literal::from_int(ty, step.into())),
            step => self.get(Key::Step(affine.terms().to_vec(), var, ty), Word::Number(step as u64), ty),
        }
    }

    /// `affine` without its constant.
    pub fn linear(&self, affine: &Affine, ty: Scalar, counter: impl Fn(Var) -> Expr<'a>) -> Expr<'a> {
        let terms = affine.variables().map(|var| counter(var).cast(ty) * self.step(affine, var, ty));
        terms.reduce(|sum, term| sum + term).unwrap_or_else(|| self.threads.ir.emit_literal(Literal::from_int(ty, 0)))
    }

    /// The address of the element that is `index` past the constant of `affine`.
    pub fn address(&self, buffer: usize, ty: Scalar, affine: &Affine, index: Expr<'a>) -> Expr<'a> {
        let word = Word::Address(buffer, (affine.constant as u64).wrapping_mul(ty.bytes().into()));
        let index = if self.index == Scalar::U32 { index.cast(Scalar::I32) } else { index };
        index.cast(Scalar::U64) * i128::from(ty.bytes())
            + self.get(Key::Start(buffer, affine.constant), word, Scalar::U64)
    }

    /// The quotient and the remainder of a `flat` index that is below `total` by `divisor`, which is `known` if it is fixed.
    pub fn divide(
        &self,
        id: usize,
        flat: Expr<'a>,
        total: u64,
        divisor: Expr<'a>,
        known: Option<u64>,
    ) -> [Expr<'a>; 2] {
        let long = flat.cast(Scalar::U64);
        let quotient = match known {
            // The reciprocal is rounded up by under 2^-64, so its error stays under one part in `known`.
            Some(known @ 2..) if total.checked_mul(known).is_some() => {
                long.mul_high(self.get(Key::Own("reciprocal", id), Word::Number(u64::MAX / known + 1), Scalar::U64))
            }
            Some(1) => flat,
            _ => self.threads.divide(long, divisor.cast(Scalar::U64)),
        };
        let quotient = quotient.cast(self.index);
        [quotient, flat - quotient * divisor]
    }
}
