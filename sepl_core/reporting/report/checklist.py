"""Where the report meets TRIPOD+AI and CLAIM. The topics are in our own words."""

import pandas as pd

from sepl_core.reporting.report.document import Block, Heading, Paragraph, Table

# Topic, TRIPOD+AI's items, CLAIM's items, the section that covers it, and what the author must add.
TOPICS = [
    ("Title and abstract", "1, 2", "1, 2", "Summary", "Write both."),
    ("Background, intended use and aims", "3, 4", "3, 4", "", "All of it, with any known health inequalities."),
    (
        "Design, sources, dates and setting",
        "5, 6a",
        "5 to 7, 13",
        "Images and patients",
        "Design, dates, cameras and care setting.",
    ),
    ("Who was eligible, and treatments", "6b, 6c", "8, 10", "", "All of it."),
    ("Preparing the images", "7", "9, 11", "Methods", "Any cropping or de-identification before import."),
    ("The reference standard", "8", "14 to 18", "Labels", "Definitions, who read the images, and their agreement."),
    ("Inputs", "9", "22", "Methods", ""),
    ("Sample size", "10", "21", "Images and patients", "Why this number."),
    ("Missing data", "11", "12", "Images and patients", ""),
    ("Splitting the data", "12a, 16", "19, 20", "Methods", "How the settings of training and test differ."),
    ("The model and its training", "12b, 12c, 13, 15", "22 to 27", "Methods", "Any other runs that you tried first."),
    (
        "Measures and their uncertainty",
        "12d, 12e, 12g",
        "28 to 34",
        "Methods",
        "Any trial registration, and checks of robustness.",
    ),
    ("Updating the model", "12f, 24", "", "Methods and Results, if it was adapted", ""),
    ("Fairness", "14", "", "Subgroups", "Which groups matter, and what was done for them."),
    ("Ethics, funding and interests", "17, 18a, 18b", "44", "", "All of it."),
    ("Protocol, registration, data and code", "18c to 18f, 22", "42, 43", "Versions", "Where each can be had."),
    ("Patients' and the public's part", "19", "", "", "All of it."),
    (
        "Flow and characteristics",
        "20, 21",
        "35, 36",
        "Images and patients",
        "A comparison with the training data, if that lies elsewhere.",
    ),
    ("Performance", "23", "37 to 39", "Results, Subgroups", "A look at the cases that it got wrong."),
    ("Meaning and limits", "25, 26", "40", "Limits", "Your interpretation, and limits that SEPL cannot see."),
    ("Use in practice, and next steps", "27", "41", "", "All of it."),
]


def appendix() -> list[Block]:
    cells = pd.DataFrame(TOPICS, columns=["Topic", "TRIPOD+AI", "CLAIM", "In this report", "The author must add"])
    return [
        Heading("Appendix: reporting checklists"),
        Paragraph(
            "The numbers are those of TRIPOD+AI (Collins and others, BMJ 2024) and of CLAIM's 2024 update (Tejani and "
            "others, Radiology: Artificial Intelligence). Fill in the official forms from this table."
        ),
        Table("What this report covers, and what it leaves to the author.", cells.replace("", "–")),
    ]
