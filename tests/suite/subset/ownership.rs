//! Moves, drops and borrows of what lives on the heap.

use overdub::ir::{Callee, Op};
use overdub::{Reflect, overdub, reflect};

use crate::support::typed::same;

#[derive(Reflect, Clone, Debug, PartialEq)]
enum Message {
    Text(String),
    Bytes(Vec<u8>, [u16; 20]),
    Quit,
}

#[derive(Reflect, Clone, Debug)]
struct Matrix {
    data: Vec<f64>,
    columns: usize,
}

#[overdub]
impl Matrix {
    fn at(&self, row: usize, column: usize) -> f64 {
        self.data[row * self.columns + column]
    }

    fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.data[row * self.columns..][..self.columns]
    }

    fn squared(self) -> Matrix {
        let n = self.columns;
        Matrix {
            data: (0..n * n).map(|i| (0..n).map(|k| self.at(i / n, k) * self.at(k, i % n)).sum()).collect(),
            ..self
        }
    }
}

#[test]
fn a_struct_with_a_vec_is_borrowed_lent_and_moved() {
    #[overdub]
    fn power(start: &Matrix, times: u32) -> Matrix {
        let mut matrix = start.clone();
        for round in 0..times {
            matrix.row_mut(round as usize)[0] += 1.0;
            matrix = matrix.squared();
        }
        matrix
    }
    same!(power(&Matrix { data: vec![1.0, 2.0, 3.0, 4.0], columns: 2 }, times); for times in [0, 2, 3]);
}

#[test]
fn an_enum_owns_the_fields_of_one_variant() {
    #[overdub]
    fn size(message: &Message) -> usize {
        match message {
            Message::Text(text) => text.len(),
            Message::Bytes(bytes, extra) => bytes.len() + extra[19] as usize,
            Message::Quit => 0,
        }
    }
    #[overdub]
    fn rotate(mut message: Message, times: u8) -> (Message, usize, bool) {
        let (first, mut total) = (message.clone(), 0);
        for _ in 0..times {
            if let Message::Bytes(bytes, extra) = &mut message {
                bytes.push(1);
                extra[19] += 2;
            }
            total += size(&message);
            message = match message {
                Message::Text(text) => Message::Bytes(text.into_bytes(), [3; 20]),
                Message::Bytes(bytes, _) if bytes.len() > 2 => Message::Quit,
                Message::Quit => Message::Text(format!("{total}")),
                other => other,
            };
        }
        let is_same = first == message;
        (message, total, is_same)
    }
    let messages = [Message::Quit, Message::Text("abc".into()), Message::Bytes(vec![], [1; 20])];
    same!(hosted rotate(message.clone(), times);
        for (message, times) in messages.iter().flat_map(|message| [0, 1, 5].map(|times| (message, times))));
}

#[test]
fn a_value_that_may_have_moved_is_dropped_once() {
    #[overdub]
    fn consume(items: Vec<u32>) -> u32 {
        items.into_iter().sum()
    }
    #[overdub]
    fn sometimes(n: u32) -> (u32, Option<Vec<u32>>) {
        let (mut total, mut kept) = (0, None);
        'rounds: for round in 0..n {
            let pair = (vec![round; 2], vec![1; 40]);
            let late;
            match round % 4 {
                0 => continue,
                1 => total += consume(pair.0),
                2 => kept = Some(pair.1),
                _ if round > 6 => break 'rounds,
                _ => {
                    late = pair;
                    total += late.1.len() as u32 + [vec![1], vec![2, 3]][total as usize % 2].len() as u32;
                }
            }
        }
        (
            total,
            kept.map(|mut kept| {
                kept.truncate(2);
                kept
            }),
        )
    }
    same!(sometimes(n); for n in [0, 2, 5, 20]);
}

#[test]
fn what_a_pass_of_a_loop_allocates_is_dropped_in_it() {
    #[overdub]
    fn sum(items: &[f64]) -> f64 {
        items.iter().sum()
    }
    #[overdub]
    fn churn(rounds: usize, seed: &[f64; 3]) -> f64 {
        let mut total = 0.0;
        for round in 0..rounds {
            let items = vec![total; round];
            total += sum(&items) + sum(&[total, 1.0]) + sum(seed) + vec![1.0; round].len() as f64;
            total += items.iter().map(|item| item + 1.0).collect::<Vec<_>>().into_iter().sum::<f64>();
        }
        total
    }
    same!(churn(4, &[1.0, 2.0, 3.0]));
    let program = reflect(churn).unwrap();
    let entry = program.module().entry();
    let count = |is_wanted: fn(&Op) -> bool| entry.walk(entry.body()).filter(|&inst| is_wanted(entry.op(inst))).count();
    assert_eq!(count(|op| matches!(op, Op::Alloc(..))), count(|op| matches!(op, Op::Drop(_))), "{program:#}");
}

#[test]
fn a_string_that_grows_is_moved_into_the_host_call() {
    #[overdub]
    fn dashes(count: usize) -> usize {
        let mut text = String::new();
        for _ in 0..count {
            text.push('-');
        }
        text.len()
    }
    same!(hosted dashes(3));
    let program = reflect(dashes).unwrap();
    let entry = program.module().entry();
    let consumes = |inst| {
        matches!(entry.op(inst), Op::Call(Callee::Host(host), _)
        if host.name() == "String::push" && host.consumed() == [0])
    };
    assert!(entry.walk(entry.body()).any(consumes));
}

#[test]
fn a_long_array_inside_a_struct_is_changed_in_place() {
    #[derive(Reflect, Clone, Copy, Debug)]
    struct Generator {
        state: [u32; 24],
        place: usize,
    }
    #[overdub]
    impl Generator {
        fn draw(&mut self) -> u32 {
            self.place = (self.place + 1) % 24;
            self.state[self.place] =
                self.state[self.place].wrapping_mul(69_069) ^ self.state[(self.place + 7) % 24].rotate_left(3);
            self.state[self.place]
        }
    }
    #[overdub]
    fn draws(all: &mut [Generator]) -> (u32, Vec<Generator>) {
        let mut own = all[0];
        let copy = own;
        let sum = (0..30).fold(0_u32, |sum, i| sum.wrapping_add(own.draw() ^ all[i % 2].draw()));
        all[0] = own;
        (sum, vec![copy; 2])
    }
    same!(draws(&mut all) with all = [Generator { state: std::array::from_fn(|i| i as u32), place: 0 }; 2]);
}

#[test]
fn a_pass_that_makes_an_invalid_tag_gets_an_error() {
    #[overdub]
    fn wrapped(x: f64) -> Option<f64> {
        Some(x)
    }
    let corrupt = overdub::Rewrite::new("corrupt", |op, ir| {
        matches!(op, Op::Const(literal) if literal.as_int() == Some(1)).then(|| ir.emit_literal(7_u32))
    });
    let error = reflect(wrapped).unwrap().apply(&corrupt).unwrap().jit().unwrap().call(1.0).unwrap_err();
    assert_eq!(error.kind(), overdub::ErrorKind::Mismatch);
}
