//! Reading the tables that have a line for each function.

use pmc_tests::tool::Ran;

pub trait Rows {
    /// The figures in the line of `function`.
    fn row(&self, function: &str) -> Vec<&str>;
}

impl Rows for Ran {
    #[track_caller]
    fn row(&self, function: &str) -> Vec<&str> {
        let mut rows = self.out.lines().map(|line| line.split_whitespace());
        let Some(row) = rows.find(|row| row.clone().any(|word| word == function)) else {
            panic!("no line has {function}: {self:?}")
        };
        let mut words: Vec<_> = row.take_while(|&word| word != function).collect();
        // A sum is in no file.
        words.pop_if(|_| !function.starts_with('['));
        words
    }
}
