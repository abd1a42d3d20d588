"""The files of VisDial, and of users who follow its layout, become a prepared directory."""
