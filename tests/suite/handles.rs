//! `jit` and its handle.

use overdub::{Options, Vectors, jit, overdub};

#[overdub]
fn copy(x: &[f64], y: &mut [f64]) {
    for i in 0..x.len() {
        y[i] = x[i] + 1.0;
    }
}

#[test]
fn borrows_last_for_one_call() {
    let fast = jit(copy).unwrap();
    let (mut x, mut y) = (vec![0.0; 50], vec![0.0; 50]);
    fast.call(&x[..], &mut y[..]).unwrap();
    fast.call(&y, &mut x).unwrap();
    assert_eq!(x, [2.0; 50]);
}

#[test]
fn a_handle_is_shared_between_threads_and_outlives_its_original() {
    let fast = jit(copy).unwrap();
    let spawn = |start: u8| {
        let fast = fast.clone();
        std::thread::spawn(move || {
            let mut y = [0.0; 99];
            (0..200).for_each(|_| fast.call(&[start.into(); 99], &mut y).unwrap());
            y[98]
        })
    };
    let threads = [1, 2, 3, 4].map(spawn);
    drop(fast);
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn twelve_parameters_of_every_kind() {
    #[overdub]
    #[allow(clippy::too_many_arguments)]
    fn wide(
        a: bool,
        b: char,
        c: i8,
        d: i16,
        e: i32,
        f: isize,
        g: u8,
        h: u16,
        i: f32,
        j: f64,
        k: &[usize],
        l: &mut [char],
    ) -> isize {
        l[0] = b;
        a as isize
            + c as isize
            + d as isize
            + e as isize
            + f
            + g as isize
            + h as isize
            + (i as f64 + j) as isize
            + k[0] as isize
    }
    let mut letter = ['a'];
    assert_eq!(
        jit(wide).unwrap().call(true, 'λ', -1, -2, -3, -4, 200, 60_000, 0.5, 1.5, &[7], &mut letter).unwrap(),
        60_200
    );
    assert_eq!(letter, ['λ']);
}

#[test]
fn a_width_is_forced_or_refused() {
    for &width in Vectors::ALL {
        match overdub::reflect(copy).unwrap().jit_with(Options::new().vectors(width)) {
            Ok(compiled) => assert_eq!((compiled.loops()[0].vectors(), width.is_available()), (width, true)),
            Err(error) => assert_eq!(
                (error.message(), width.is_available()),
                (&*format!("this CPU has no {width} vectors"), false)
            ),
        }
    }
    assert_eq!("sse".parse::<Vectors>().unwrap_err().message(), "`sse` is not a vector width");
}

#[cfg(target_os = "linux")]
#[test]
fn code_is_private_never_writable_and_freed_with_its_handle() {
    let code_mappings = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let anonymous = maps
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .filter(|fields| fields.len() == 5 && fields[1].contains('x'));
        let size = |fields: Vec<&str>| {
            assert_eq!(fields[1], "r-xp");
            let [start, end] = <[&str; 2]>::from(fields[0].split_once('-').unwrap())
                .map(|address| usize::from_str_radix(address, 16).unwrap());
            end - start
        };
        anonymous.map(size).sum::<usize>()
    };
    #[overdub]
    fn tiny() {}
    // Other tests compile meanwhile, but hold far less than these do.
    let handles: Vec<_> = (0..2000).map(|_| jit(tiny).unwrap()).collect();
    let held = code_mappings();
    drop(handles);
    assert!(code_mappings() + 1000 * 4096 < held);
}
