//! Runs the part of a function that is between its kernels. A value is its words, and its addresses are the device's.
//!
//! Every `unsafe` here rests on one fact: views and handles come from the arguments, from this file or from checked code, so
//! they are of the session's memory.

use overdub_ir::{Callee, Error, ErrorKind, Fault, Function, Inst, Literal, Op, Output, Region, Result, Type, Value};

use super::device::Loaded;
use super::launch::{Room, Size};
use super::session::Session;
use crate::emit::datum;
use crate::layout::{NODE_BYTES, Node, SMALLEST_BLOCK, element, field_leaves, field_offset, leaves};
use crate::{GpuProgram, Kernel, lower};

pub struct Control<'a, 'device> {
    pub(super) program: &'a GpuProgram,
    pub(super) function: &'a Function,
    loaded: &'a Loaded,
    pub session: &'a mut Session<'device>,
    /// Each is empty until its instruction has run.
    pub(super) values: Vec<Vec<u64>>,
    /// The nodes that the host has dropped, each with its words.
    free: Vec<(u64, Vec<u64>)>,
}

impl<'a, 'device> Control<'a, 'device> {
    pub fn new(program: &'a GpuProgram, loaded: &'a Loaded, session: &'a mut Session<'device>) -> Self {
        let function = program.module.entry();
        Control {
            program,
            function,
            loaded,
            session,
            values: vec![Vec::new(); function.value_count()],
            free: Vec::new(),
        }
    }

    pub fn call(&mut self, params: Vec<u64>) -> Result<Vec<u64>> {
        match &self.program.whole {
            Some(kernel) => self.on_one_thread(kernel, params, self.function.yields(self.function.body())),
            None => self.region(self.function.body(), params),
        }
    }

    pub(super) fn launch(&mut self, kernel: &Kernel, size: Size, words: Vec<u64>) -> Result<()> {
        // SAFETY: see the module's note. The callers give the words that the kernel was built to take.
        unsafe { self.session.launch((&self.program.ptx, self.loaded), kernel, size, words) }
    }

    pub(super) fn read(&self, address: u64, count: usize) -> Result<Vec<u64>> {
        // SAFETY: see the module's note.
        if count == 0 { Ok(Vec::new()) } else { unsafe { self.session.read_words(address, count) } }
    }

    fn write(&self, address: u64, words: &[u64]) -> Result<()> {
        // SAFETY: see the module's note.
        unsafe { self.session.write_words(address, words) }
    }

    pub(super) fn on_one_thread(
        &mut self,
        kernel: &Kernel,
        mut words: Vec<u64>,
        results: &[Value],
    ) -> Result<Vec<u64>> {
        let count = results.iter().map(|&result| leaves(self.function.ty(result)).len()).sum();
        let room = self.session.room(Room::Results, 8 * count as u64)?;
        words.push(room);
        self.launch(kernel, self.session.size(kernel, 1), words)?;
        self.read(room, count)
    }

    pub(super) fn all(&self, values: &[Value]) -> Vec<u64> {
        values.iter().flat_map(|value| &self.values[value.index()]).copied().collect()
    }

    pub(super) fn literal(&self, value: Value) -> Literal {
        Literal::from_bits(self.function.scalar(value).expect("the module was verified"), self.values[value.index()][0])
    }

    pub(super) fn pair(&self, value: Value) -> [u64; 2] {
        [0, 1].map(|word| self.values[value.index()][word])
    }

    fn define(&mut self, values: &[Value], words: Vec<u64>) {
        let mut words = words.into_iter();
        for &value in values {
            self.values[value.index()] = words.by_ref().take(leaves(self.function.ty(value)).len()).collect();
        }
    }

    pub(super) fn region(&mut self, region: Region, params: Vec<u64>) -> Result<Vec<u64>> {
        let function = self.function;
        self.define(function.params(region), params);
        for &inst in function.insts(region) {
            let results = self.inst(inst).map_err(|error| error.at(function.location(inst)))?;
            self.define(function.results(inst), results);
        }
        Ok(self.all(function.yields(region)))
    }

    fn inst(&mut self, inst: Inst) -> Result<Vec<u64>> {
        let function = self.function;
        if let Some(step) = self.program.steps.get(&inst) {
            return self.step(inst, step);
        }
        let bits = |value: Value| self.literal(value).bits();
        Ok(match *function.op(inst) {
            Op::Const(literal) => vec![literal.bits()],
            Op::Placeholder(ref ty) => vec![0; leaves(ty).len()],
            Op::Cast(value, to) => vec![self.literal(value).cast(to).bits()],
            Op::Tuple(ref fields) => self.all(fields),
            Op::Field(tuple, field) => self.values[tuple.index()][field_leaves(function.ty(tuple), field)].to_vec(),
            Op::Assert(holds, _) if bits(holds) != 0 => Vec::new(),
            Op::Assert(_, ref message) => return Err(Error::new(ErrorKind::Failed, &**message)),
            Op::If(condition, then, otherwise) => {
                self.region(if bits(condition) != 0 { then } else { otherwise }, Vec::new())?
            }
            Op::Call(Callee::Host(ref host), ref word) if lower::is_append(host) => {
                self.session.log.push(self.literal(word[0]).bits());
                Vec::new()
            }
            Op::Call(Callee::Host(ref host), ref arguments) => {
                let mut words = self.all(arguments).into_iter();
                let mut arguments: Vec<_> = host.signature().params.iter().map(|ty| datum(ty, &mut words)).collect();
                host.call(&mut arguments, &mut Output::Standard).map(|_| Vec::new())?
            }
            ref op if let Some(scalar) = op.scalar() => {
                let operands: Vec<Literal> = op.operands().into_iter().map(|operand| self.literal(operand)).collect();
                vec![scalar.evaluate(&operands, function.overflow(inst)).expect("the module was verified")?.bits()]
            }
            _ => self.memory_op(inst)?,
        })
    }

    fn address(&self, view: Value, index: Value) -> Result<u64> {
        let ([start, len], index) = (self.pair(view), self.literal(index).bits());
        if index >= len {
            return Err(Fault::Index { index, len }.into());
        }
        Ok(start + index * element(self.function.ty(view)).size())
    }

    fn memory_op(&mut self, inst: Inst) -> Result<Vec<u64>> {
        let function = self.function;
        let of = |array: Value| element(function.ty(array));
        Ok(match *function.op(inst) {
            Op::Len(view) => vec![self.pair(view)[1]],
            Op::Share(view) => self.all(&[view]),
            Op::Data(_) if !self.all(function.results(inst)).is_empty() => self.all(function.results(inst)),
            Op::Data(ref data) => {
                // SAFETY: the bytes are those of the table.
                let address = unsafe { self.session.copy_in(data.as_bytes().as_ptr(), data.as_bytes().len()) }?;
                vec![address, data.len() as u64]
            }
            Op::Subview(view, start, end) => {
                let ([address, len], [start, end]) =
                    (self.pair(view), [start, end].map(|bound| self.literal(bound).bits()));
                if start > end || end > len {
                    return Err(Fault::Range { start, end, len }.into());
                }
                vec![address + start * of(view).size(), end - start]
            }
            Op::Part(view, index, field, count) => {
                vec![self.address(view, index)? + field_offset(of(view), field), count.into()]
            }
            Op::Load(view, index) => self.load(self.address(view, index)?, of(view))?,
            Op::Store(view, index, value) => {
                let address = self.address(view, index)?;
                for ((offset, ty), word) in of(view).leaves().into_iter().zip(self.all(&[value])) {
                    // SAFETY: see the module's note. The scalar is the start of its word.
                    unsafe { self.session.upload(address + offset, word.to_le_bytes().as_ptr(), ty.bytes() as usize) }?;
                }
                Vec::new()
            }
            Op::Alloc(fill, len) => {
                let (len, kernel) = (self.literal(len).bits(), &self.program.fills[&inst]);
                let (handle, data) = self.new_buffer(len, function.ty(fill).size())?;
                if len > 0 {
                    self.launch(kernel, self.session.size(kernel, len), [vec![data, len], self.all(&[fill])].concat())?;
                }
                handle.into()
            }
            Op::View(buffer) => self.contents(self.pair(buffer))?.unwrap_or_default().into(),
            Op::Drop(handle) if !matches!(function.ty(handle), Type::Buffer(_)) || self.pair(handle)[0] == 0 => {
                Vec::new()
            }
            Op::Drop(buffer) => {
                let handle = self.pair(buffer);
                let mut words = self.node(handle)?.ok_or(Fault::Dropped)?;
                words[Node::Generation as usize] += 1;
                // A block of the heap goes back there, or a loop on the host would use the heap up.
                if let Some(list) = self.session.free_list(words[Node::Data as usize], words[Node::Bytes as usize]) {
                    words.extend(self.read(list, 1)?);
                    self.write(handle[0], &words)?;
                    self.write(list, &[handle[0]])?;
                } else {
                    self.write(handle[0], &words)?;
                    self.free.push((handle[0], words));
                }
                Vec::new()
            }
            ref op => unreachable!("`{}` has a kernel", op.name()),
        })
    }

    fn load(&self, address: u64, element: &Type) -> Result<Vec<u64>> {
        // SAFETY: see the module's note.
        let item = overdub_ir::Data::from(unsafe { self.session.fetch(address, element, 1) }?);
        Ok(item.scalars().map(Literal::bits).collect())
    }

    /// The words of a handle's node, before its link, unless it has been dropped.
    fn node(&self, [node, generation]: [u64; 2]) -> Result<Option<Vec<u64>>> {
        Ok(Some(self.read(node, Node::Next as usize)?).filter(|words| words[Node::Generation as usize] == generation))
    }

    /// The view of a buffer, unless it has been dropped.
    pub fn contents(&self, handle: [u64; 2]) -> Result<Option<[u64; 2]>> {
        if handle[0] == 0 {
            return Ok(Some([0; 2]));
        }
        Ok(self.node(handle)?.map(|words| [Node::Data, Node::Len].map(|word| words[word as usize])))
    }

    /// The handle of a buffer whose elements are yet to be set, and their address.
    pub fn new_buffer(&mut self, len: u64, size: u64) -> Result<([u64; 2], u64)> {
        const HEADER: u64 = NODE_BYTES.next_multiple_of(256);
        let bytes =
            len.checked_mul(size).filter(|&bytes| bytes < 1 << 47).ok_or(Fault::OutOfMemory)?.max(SMALLEST_BLOCK);
        let fits = |(_, words): &(u64, Vec<u64>)| (bytes..=2 * bytes).contains(&words[Node::Bytes as usize]);
        let (node, mut words) = match self.free.iter().position(fits) {
            Some(place) => self.free.swap_remove(place),
            None => {
                let (node, mut words) = (self.session.scratch(HEADER + bytes)?, vec![0; Node::Next as usize]);
                (words[Node::Data as usize], words[Node::Bytes as usize]) = (node + HEADER, bytes);
                (node, words)
            }
        };
        words[Node::Len as usize] = len;
        self.write(node, &words)?;
        Ok(([node, words[Node::Generation as usize]], words[Node::Data as usize]))
    }
}
