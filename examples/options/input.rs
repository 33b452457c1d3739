//! Reads a book from a CSV file, as spreadsheets save them.

use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::book::Book;
use crate::number::{self, DecimalMark};

/// All but the last are required. The first five are the model's numbers.
const COLUMNS: [&str; 7] = ["spot", "strike", "rate", "volatility", "years", "kind", "price"];
const RATE: usize = 2;
const KIND: usize = 5;
const PRICE: usize = 6;
/// How far down the header is looked for.
const HEADER_ROWS: usize = 100;

/// The options, and each one's price if the file gives it.
pub fn read(path: &Path) -> Result<(Book, Vec<Option<f64>>), String> {
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    let text = decode(&bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let header = Header::find(&text)?;
    let is_data = |row: &Row| {
        row.number > header.row.number && row.cells.iter().any(|cell| !cell.is_empty()) && row.cells != header.row.cells
    };
    let rows: Vec<Row> = rows(&text, header.delimiter).filter(is_data).collect();
    let table = Table { decimal_mark: header.decimal_mark(&rows), header };
    let (mut book, mut prices) = (Book::default(), Vec::new());
    for row in &rows {
        table.check_width(row)?;
        let mut numbers = [0.0; 5];
        for (column, number) in numbers.iter_mut().enumerate() {
            *number = table.parameter(row, column)?;
        }
        book.push(numbers, table.is_call(row)?);
        prices.push((!table.header.cell(row, PRICE).is_empty()).then(|| table.number(row, PRICE)).transpose()?);
    }
    if rows.is_empty() { Err("there are no options below the header".into()) } else { Ok((book, prices)) }
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    Ok(match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err("this is a workbook; save it as CSV".into());
        }
        [0xff, 0xfe, rest @ ..] | rest @ [_, 0, ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] | rest @ [0, _, ..] => utf16(rest, u16::from_be_bytes),
        // What isn't UTF-8 is taken as Windows' Western encoding, in which only the euro sign matters beyond Latin-1.
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => text.into(),
            Err(_) => rest.iter().map(|&byte| if byte == 0x80 { '€' } else { byte.into() }).collect(),
        },
    })
}

struct Row {
    /// The number that a spreadsheet shows.
    number: usize,
    cells: StringRecord,
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let mut number = 0;
    reader.into_records().map(move |cells| {
        let cells = cells.expect("valid text with any count of fields always reads");
        // The reader passes over empty lines, and gives the position from before them.
        let start = cells.position().map_or(0, |position| position.byte() as usize);
        number += 1 + text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
        Row { number, cells }
    })
}

struct Header {
    row: Row,
    delimiter: u8,
    /// The place in a row of each of `COLUMNS`.
    places: [Option<usize>; 7],
}

impl Header {
    /// The first row, under any delimiter, that names the most columns.
    fn find(text: &str) -> Result<Header, String> {
        let candidates = b",;\t|".iter().flat_map(|&delimiter| {
            rows(text, delimiter).take(HEADER_ROWS).map(move |row| Header {
                places: COLUMNS.map(|name| places_of(name, &row).next()),
                row,
                delimiter,
            })
        });
        let best =
            candidates.min_by_key(|header| (header.missing().len(), header.row.number)).ok_or("the file is empty")?;
        match &best.missing()[..] {
            [] => {}
            missing if missing.len() == PRICE => {
                return Err(format!("no row names the columns {}", missing.join(", ")));
            }
            missing => return Err(format!("row {}: the header lacks {}", best.row.number, missing.join(", "))),
        }
        match COLUMNS.iter().find(|name| places_of(name, &best.row).count() > 1) {
            Some(name) => Err(format!("row {}: the header has two columns named {name}", best.row.number)),
            None => Ok(best),
        }
    }

    fn missing(&self) -> Vec<&'static str> {
        COLUMNS[..PRICE].iter().zip(self.places).filter(|(_, place)| place.is_none()).map(|(&name, _)| name).collect()
    }

    fn cell<'a>(&self, row: &'a Row, column: usize) -> &'a str {
        // The reader keeps the quotes of a cell that has a space before them.
        self.places[column].and_then(|place| row.cells.get(place)).unwrap_or("").trim_matches('"')
    }

    /// The one mark that the numbers prove. If they prove none, commas between cells mean points within them.
    fn decimal_mark(&self, rows: &[Row]) -> Option<DecimalMark> {
        let cells = rows.iter().flat_map(|row| (0..COLUMNS.len()).map(move |column| self.cell(row, column)));
        let mut proofs = cells.filter_map(number::proves);
        match proofs.next() {
            Some(first) => proofs.all(|mark| mark == first).then_some(first),
            None => (self.delimiter == b',').then_some(DecimalMark::Point),
        }
    }
}

fn places_of(name: &str, row: &Row) -> impl Iterator<Item = usize> {
    row.cells
        .iter()
        .enumerate()
        .filter(move |(_, cell)| cell.trim_matches(['"', '\u{feff}']).eq_ignore_ascii_case(name))
        .map(|(place, _)| place)
}

struct Table {
    header: Header,
    decimal_mark: Option<DecimalMark>,
}

impl Table {
    fn problem(&self, row: &Row, column: usize, problem: &str) -> String {
        let place = self.header.places[column].map_or(0, |place| place + 1);
        let cell = match self.header.cell(row, column) {
            "" => "an empty cell".into(),
            cell => format!("{:?}", cell.chars().take(40).collect::<String>()),
        };
        format!("row {}, column {place} ({}): {cell} {problem}", row.number, COLUMNS[column])
    }

    /// A cell past the header means that the row's cells have slipped, as an unquoted decimal comma makes them.
    fn check_width(&self, row: &Row) -> Result<(), String> {
        match row.cells.iter().enumerate().skip(self.header.row.cells.len()).find(|(_, cell)| !cell.is_empty()) {
            Some((place, cell)) => {
                Err(format!("row {}, column {}: {cell:?} is past the last column of the header", row.number, place + 1))
            }
            None => Ok(()),
        }
    }

    fn number(&self, row: &Row, column: usize) -> Result<f64, String> {
        let parse = |mark| number::parse(self.header.cell(row, column), mark);
        self.decimal_mark.and_then(parse).map(Ok).unwrap_or_else(|| {
            match (parse(DecimalMark::Point), parse(DecimalMark::Comma)) {
                (Some(a), Some(b)) if a != b => Err(self.problem(
                    row,
                    column,
                    &format!("could be {a} or {b}; use one decimal mark, and no grouping"),
                )),
                (a, b) => a.or(b).ok_or_else(|| self.problem(row, column, "is not a number")),
            }
        })
    }

    fn parameter(&self, row: &Row, column: usize) -> Result<f64, String> {
        let number = self.number(row, column)?;
        if number > 0.0 || column == RATE { Ok(number) } else { Err(self.problem(row, column, "must be above zero")) }
    }

    fn is_call(&self, row: &Row) -> Result<bool, String> {
        match self.header.cell(row, KIND).to_lowercase().as_str() {
            "c" | "call" => Ok(true),
            "p" | "put" => Ok(false),
            _ => Err(self.problem(row, KIND, "is not C (call) or P (put)")),
        }
    }
}
