//! The code that launches a kernel: it fills in the argument words, and finds how long the spans stay in bounds and apart.

use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Block, InstBuilder, MemFlagsData, types};
use cranelift_module::{FuncId, Module as _};
use overdub_ir::Value;

use super::layout::{load_word, machine_type, resize, to_word};
use super::translator::Translator;
use crate::runtime::Context;
use crate::vector::Takeover;
use crate::vector::arguments::{Arguments, Reach, Span};
use crate::vector::launch::pass_count::{SEATS, Share};
use crate::vector::launch::{self, BURST, Kernel, OUTPUT_LEN, SCALAR_END, WINDOW_START};
use crate::vector::reduction::Reduction;
use crate::vector::sum::Sum;

pub struct Launch {
    pub kernel: Arc<Kernel>,
    /// The wide and the edge routine.
    pub routines: [FuncId; 2],
    pub arguments: Arguments,
    pub takeover: Option<Takeover>,
}

impl Translator<'_, '_, '_> {
    pub fn launch_words(&mut self, launch: &Launch) -> ir::Value {
        let (words, zero) = (self.stack_words(launch.kernel.word_count), self.word(0));
        self.store_words(words, BURST, &[zero], false);
        words
    }

    /// Whether a range that is not empty is worth a launch.
    pub fn is_long(&mut self, Launch { kernel, .. }: &Launch, range: [ir::Value; 2]) -> ir::Value {
        let [index, end] = range.map(|bound| to_word(self.builder, bound, kernel.is_signed));
        let left = self.builder.ins().isub(end, index);
        self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, left, kernel.shortest_run as i64)
    }

    /// Runs the kernel from the `current` values of its reductions. Returns the index that it reached, and their values.
    pub fn launch(
        &mut self,
        launch @ Launch { kernel, arguments, .. }: &Launch,
        words: ir::Value,
        range: [ir::Value; 2],
        current: &[ir::Value],
    ) -> (ir::Value, Vec<ir::Value>) {
        for &(value, first_word) in &arguments.values {
            self.store_words(words, first_word, &self.all_leaves(&[value]), self.is_signed(value));
        }
        for (sum, word) in &arguments.sums {
            let sum = self.sum(sum);
            self.store_words(words, *word, &[sum], false);
        }
        let reductions = &kernel.preparation.reductions;
        for (reduction, &value) in reductions.iter().zip(current) {
            self.store_words(words, reduction.word, &[value], false);
        }
        let [index, end] = range.map(|bound| to_word(self.builder, bound, kernel.is_signed));
        let mut room = self.builder.ins().isub(end, index);
        let mut addresses = Vec::new();
        for span in &arguments.spans {
            let (start, offset) = (self.leaves(span.view)[0], self.sum(&span.offset));
            let address = self.past(start, offset, span.bytes);
            self.store_words(words, span.word, &[address], false);
            addresses.push(address);
            room = self.room_in_bounds(span, offset, index, room);
        }
        let (in_bounds, zero) = (room, self.word(0));
        for pair in &arguments.apart {
            let overlap = self.overlap(pair.map(|place| (&arguments.spans[place], addresses[place])), index, in_bounds);
            room = self.builder.ins().select(overlap, zero, room);
        }
        let launched = self.block_for(&[]);
        let reached = self.builder.append_block_param(launched, types::I64);
        if kernel.is_direct {
            self.try_direct_call(launch, words, [index, end], room, launched);
        }
        let written = kernel.aligned.filter(|_| kernel.gears.streaming.is_some());
        if let Some(span) = written.and_then(|stream| arguments.spans.iter().find(|span| span.word == stream.base)) {
            self.store_words(words, OUTPUT_LEN, &[self.leaves(span.view)[1]], false);
        }
        let address = self.address_of(Arc::as_ptr(kernel));
        let returned = self.call_address(launch::launch as *const u8, &[words, index, end, room, address], types::I64);
        self.builder.ins().jump(launched, &[returned.into()]);
        self.builder.switch_to_block(launched);
        let reached = resize(self.builder, reached, self.builder.func.dfg.value_type(range[0]), false);
        let reload = |reduction: &Reduction| load_word(self.builder, words, reduction.word, machine_type(reduction.ty));
        (reached, reductions.iter().map(reload).collect())
    }

    /// Where one call of a routine does for the whole range, makes it and jumps to `launched`. That skips the launcher,
    /// which takes as long as a short run does.
    fn try_direct_call(
        &mut self,
        Launch { kernel, routines, .. }: &Launch,
        words: ir::Value,
        [index, end]: [ir::Value; 2],
        room: ir::Value,
        launched: Block,
    ) {
        let (gears, indirect) = (&kernel.gears, self.block_for(&[]));
        let require = |translator: &mut Self, relation, value, bound: u64| {
            let (holds, next) =
                (translator.builder.ins().icmp_imm_s(relation, value, bound as i64), translator.block_for(&[]));
            translator.builder.ins().brif(holds, next, [], indirect, []);
            translator.builder.switch_to_block(next);
        };
        let count = self.builder.ins().isub(end, index);
        let missing = self.builder.ins().isub(count, room);
        require(self, IntCC::Equal, missing, 0);
        if kernel.aligned.is_some() {
            require(self, IntCC::UnsignedLessThan, count, kernel.shortest_aligned);
        }
        if kernel.is_signed {
            require(self, IntCC::SignedGreaterThanOrEqual, index, 0);
        }
        for ring in &kernel.preparation.rings {
            let offset = load_word(self.builder, words, ring.word + 1, types::I64);
            let element = self.builder.ins().iadd(index, offset);
            let phase = self.builder.ins().band_imm_u(element, ring.len as i64 - 1);
            require(self, IntCC::Equal, phase, 0);
        }
        let seat = self.builder.ins().load(
            types::I64,
            MemFlagsData::trusted(),
            self.context,
            offset_of!(Context, seat) as i32,
        );
        require(self, IntCC::UnsignedLessThan, seat, SEATS as u64);

        let mut choices = vec![(&gears.wide, routines[0])];
        if gears.edge.block < gears.wide.block {
            choices.push((&gears.edge, routines[1]));
        }
        for (place, (gear, routine)) in choices.into_iter().enumerate() {
            let (fits, too_short) = (self.block_for(&[]), self.block_for(&[]));
            let is_long = self.builder.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, count, gear.block as i64);
            self.builder.ins().brif(is_long, fits, [], too_short, []);
            self.builder.switch_to_block(fits);
            let (rest, mut limit) = (self.builder.ins().band_imm_u(count, gear.block as i64 - 1), end);
            if kernel.leaves_tail {
                self.store_words(words, SCALAR_END, &[end], false);
                limit = self.builder.ins().isub(end, rest);
            } else if !gear.takes_any_rest() {
                require(self, IntCC::Equal, rest, 0);
            }
            if place > 0 {
                let window = [self.word(0), self.word(gear.block)];
                self.store_words(words, WINDOW_START, &window, false);
            }
            self.count_passes(kernel, seat, [index, limit]);
            let routine = self.linker.jit.declare_func_in_func(routine, self.builder.func);
            // Two functions may land in mappings that are too far apart for a relative call.
            self.builder.func.dfg.ext_funcs[routine].colocated = false;
            self.builder.ins().call(routine, &[words, index, limit]);
            self.builder.ins().jump(launched, &[limit.into()]);
            self.builder.switch_to_block(too_short);
        }
        self.builder.ins().jump(indirect, []);
        self.builder.switch_to_block(indirect);
    }

    /// `seat` is this thread's own, so no other writes to its share.
    fn count_passes(&mut self, kernel: &Kernel, seat: ir::Value, [start, end]: [ir::Value; 2]) {
        let shares = self.address_of(kernel.passes.shares.as_ptr());
        let share = self.past(shares, seat, size_of::<Share>() as u32);
        let (before, passes) = (load_word(self.builder, share, 0, types::I64), self.builder.ins().isub(end, start));
        let after = self.builder.ins().iadd(before, passes);
        self.store_words(share, 0, &[after], false);
    }

    /// The address `count` elements of `bytes` past `start`.
    fn past(&mut self, start: ir::Value, count: ir::Value, bytes: u32) -> ir::Value {
        let distance = self.builder.ins().imul_imm_u(count, i64::from(bytes));
        self.builder.ins().iadd(start, distance)
    }

    /// For how many of the `wanted` iterations from `index` the span is in bounds.
    fn room_in_bounds(&mut self, span: &Span, offset: ir::Value, index: ir::Value, wanted: ir::Value) -> ir::Value {
        let (len, zero) = (self.leaves(span.view)[1], self.word(0));
        let (element, room) = match span.reach {
            Reach::Unchecked => return wanted,
            Reach::Any => (zero, wanted),
            Reach::Fixed(count) => (self.builder.ins().iadd_imm_u(offset, count as i64 - 1), wanted),
            Reach::Forward => {
                let first = self.builder.ins().iadd(offset, index);
                (first, self.builder.ins().isub(len, first))
            }
            Reach::Reversed => {
                let first = self.builder.ins().isub(offset, index);
                (first, self.builder.ins().iadd_imm_u(first, 1))
            }
        };
        let (is_inside, room) =
            (self.compare(IntCC::UnsignedLessThan, element, len), self.builder.ins().umin(room, wanted));
        self.builder.ins().select(is_inside, room, zero)
    }

    /// Whether two spans, each with its address, meet in the `count` iterations from `index`, which are in bounds.
    fn overlap(&mut self, pair: [(&Span, ir::Value); 2], index: ir::Value, count: ir::Value) -> ir::Value {
        // Streams that run the same way keep their distance, so they can be compared anywhere.
        let are_parallel = pair[0].0.reach == pair[1].0.reach;
        let [(a, a_len), (b, b_len)] = pair.map(|(span, address)| match span.reach {
            Reach::Forward | Reach::Reversed if are_parallel => (address, count),
            Reach::Forward => (self.past(address, index, span.bytes), count),
            Reach::Reversed => {
                let (one, end) = (self.word(1), self.builder.ins().iadd(index, count));
                let last = self.builder.ins().isub(one, end);
                (self.past(address, last, span.bytes), count)
            }
            Reach::Fixed(count) => (address, self.word(count)),
            Reach::Any | Reach::Unchecked => (self.leaves(span.view)[0], self.leaves(span.view)[1]),
        });
        // They meet if the last byte of `a` is at `b`, or past it by less than this.
        let (minus_one, both, bytes) = (self.word(u64::MAX), self.builder.ins().iadd(a_len, b_len), pair[0].0.bytes);
        let (reach, to_last) = (self.past(minus_one, both, bytes), self.past(minus_one, a_len, bytes));
        let last = self.builder.ins().iadd(a, to_last);
        let distance = self.builder.ins().isub(last, b);
        self.compare(IntCC::UnsignedLessThan, distance, reach)
    }

    fn is_signed(&self, value: Value) -> bool {
        self.function.scalar(value).is_some_and(|ty| ty.is_signed())
    }

    fn sum(&mut self, sum: &Sum) -> ir::Value {
        let mut total = self.word(0);
        for (factors, coefficient) in sum.terms() {
            let mut product = self.word(coefficient);
            for factor in factors {
                let (value, is_signed) = (self.get(factor), self.is_signed(factor));
                let factor = to_word(self.builder, value, is_signed);
                product = self.builder.ins().imul(product, factor);
            }
            total = self.builder.ins().iadd(total, product);
        }
        total
    }
}
